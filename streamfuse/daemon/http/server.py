"""The HTTP server's life, and the loop's side of it."""

import errno
import logging
import socket
import sys
import threading
import time
from functools import partial
from http.server import ThreadingHTTPServer
from socketserver import TCPServer
from typing import TYPE_CHECKING, Any, Self

from prometheus_client import disable_created_metrics

from streamfuse.daemon.http.engine_metrics import EngineMetrics
from streamfuse.daemon.http.questions import Questions
from streamfuse.daemon.http.routes import Routes
from streamfuse.daemon.http.settings import DEFAULT_PORT, HttpSettings
from streamfuse.daemon.metrics import Metrics

if TYPE_CHECKING:
    from streamfuse.engine.fuser import Fuser

log = logging.getLogger(__name__)

STALLED_SECONDS = 300.0
"""Longer than a first compile or any bounded wait for a broker: only a restart will help."""


class Monitor:
    """Serves HTTP on its own threads while entered. Entering raises OSError if it cannot listen."""

    def __init__(self, settings: HttpSettings) -> None:
        self.settings = settings
        self.waiting_for: str | None = "starting"
        """Why the daemon is not ready, or None if it is."""
        self.url: str | None = None
        self.questions = Questions()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.metrics = Metrics()
        self.metrics.ready.set_function(lambda: self.waiting_for is None)
        self.metrics.registry.register(EngineMetrics(self.questions, settings.max_rated_sources))
        self._last_turn = time.monotonic()
        self._server: _Server | None = None

    def answer(self, fuser: "Fuser | None") -> None:
        """Call at each turn of the loop, on its thread. It also shows that the loop is alive."""
        self._last_turn = time.monotonic()
        if fuser is not None:
            self.questions.answer(fuser)

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._last_turn > STALLED_SECONDS

    def __enter__(self) -> Self:
        if self.settings.enabled:
            self._server = self._listen(DEFAULT_PORT if self.settings.port is None else self.settings.port)
            threading.Thread(target=self._server.serve_forever, args=(0.1,), name="http", daemon=True).start()
            self.url = self.settings.url(self._server.server_address[1])
            log.info("Serving the page and /metrics at %s", self.url)
        return self

    def __exit__(self, *_: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def _listen(self, port: int) -> "_Server":
        try:
            return _Server(self.settings.host, port, self)
        except OSError as error:
            if error.errno == errno.EADDRINUSE and port and self.settings.port is None:
                log.warning("Port %d is taken, so this instance uses another; set http.port to choose", port)
                return self._listen(0)
            cause = error.strerror or error
            raise OSError(f"cannot listen on {self.settings.host} port {port}: {cause}") from None


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, host: str, port: int, monitor: Monitor) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), partial(Routes, monitor))

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own looks the host up in DNS, which can take seconds

    def handle_error(self, request: Any, client_address: Any) -> None:
        gone = isinstance(sys.exception(), ConnectionError)
        log.log(
            logging.DEBUG if gone else logging.ERROR,
            "A request from %s failed",
            client_address[0],
            exc_info=True,
        )
