"""The Fuser is not thread-safe, so other threads leave questions for the loop to answer."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from streamfuse.engine.fuser import Fuser

Answer = TypeVar("Answer")

TURN_SECONDS = 0.02
"""No further question is taken up after this, so that a crowd of readers cannot stall the stream."""


class Questions:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[Fuser], Any], Future[Any]]] = deque()

    def ask(self, question: Callable[["Fuser"], Answer], timeout: float) -> Answer:
        """Blocks until the loop has answered. Raises TimeoutError, or what the question raised."""
        answer: Future[Answer] = Future()
        self._waiting.append((question, answer))
        try:
            return answer.result(timeout)
        except TimeoutError:
            with suppress(ValueError, RuntimeError):  # the loop took it up just now
                self._waiting.remove((question, answer))
            raise

    def answer(self, fuser: "Fuser") -> None:
        deadline = time.monotonic() + TURN_SECONDS
        with suppress(IndexError):
            while time.monotonic() < deadline:
                question, answer = self._waiting.popleft()
                try:
                    answer.set_result(question(fuser))
                except Exception as error:  # it is the asker's to report: the stream goes on
                    answer.set_exception(error)
