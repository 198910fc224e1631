"""One request. Everything is read-only."""

from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

import orjson
from prometheus_client import MetricsHandler

from streamfuse.daemon.http import access, answers, tables, timeline
from streamfuse.daemon.http.questions import Answer

if TYPE_CHECKING:
    from jinja2 import Template

    from streamfuse.daemon.http.server import Monitor
    from streamfuse.engine.fuser import Fuser

PATIENCE_SECONDS = 5.0
DEFAULT_SOURCES = 200
HEADERS = {
    # The page has no script, and loads nothing.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class RefusedError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Routes(MetricsHandler):
    timeout = 10
    """Seconds that a silent client may hold a thread."""

    def __init__(self, monitor: "Monitor", *request: Any) -> None:
        self.monitor = monitor
        self.registry = monitor.metrics.registry
        super().__init__(*request)

    def do_GET(self) -> None:  # noqa: N802
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query, keep_blank_values=True))
        try:
            self._route(address.path, query)
        except RefusedError as refusal:
            self._send(f"{refusal}\n", "text/plain", refusal.status)
        except OSError:
            raise  # the client is gone
        except Exception:
            self._send("that failed: the log says why\n", "text/plain", HTTPStatus.INTERNAL_SERVER_ERROR)
            raise

    def _route(self, path: str, query: dict[str, str]) -> None:
        match path:
            case "/metrics":
                super().do_GET()
            case "/healthz":
                self._probe("the loop has stalled" if self.monitor.stalled else None)
            case "/readyz":
                self._probe(self.monitor.waiting_for)
            case "/api/sources":
                self._send(orjson.dumps(self._sources(query)).decode(), "application/json")
            case "/api/explain":
                if not (windows := self._explanations(query)):
                    raise RefusedError(HTTPStatus.NOT_FOUND, _not_held(query))
                self._send(orjson.dumps(windows).decode(), "application/json")
            case "/" if query.get("entity"):
                windows = self._explanations(query)
                status = HTTPStatus.OK if windows else HTTPStatus.NOT_FOUND
                self._page(status, query, windows=windows, not_held=_not_held(query))
            case "/":
                self._page(
                    HTTPStatus.OK, query, sources=self._sources(query), held=self._ask(answers.entities)
                )
            case _:
                raise RefusedError(HTTPStatus.NOT_FOUND, "try /, /metrics, /healthz or /readyz")

    def _probe(self, problem: str | None) -> None:
        if problem:
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, problem)
        self._send("ok\n", "text/plain")

    def _sources(self, query: dict[str, str]) -> answers.Document:
        limit = query.get("limit", str(DEFAULT_SOURCES))
        if not (limit.isdecimal() and len(limit) < 10):
            raise RefusedError(HTTPStatus.BAD_REQUEST, "limit must be a whole number below a billion")
        return answers.sources(self._ask, int(limit), query.get("attribute"))

    def _explanations(self, query: dict[str, str]) -> list[answers.Document]:
        if "entity" not in query:
            raise RefusedError(HTTPStatus.BAD_REQUEST, "name an entity, as in ?entity=SFO")
        return self._ask(lambda fuser: answers.explanations(fuser, query["entity"], query.get("attribute")))

    def _ask(self, question: Callable[["Fuser"], Answer]) -> Answer:
        """The only way to the engine's data, so that no route can forget the check."""
        ends = self.client_address[0], self.connection.getsockname()[0]
        if reason := access.refusal(self.monitor.settings, *ends, self.headers):
            raise RefusedError(HTTPStatus.FORBIDDEN, reason)
        try:
            return self.monitor.questions.ask(question, PATIENCE_SECONDS)
        except TimeoutError:
            cause = self.monitor.waiting_for or "busy"
            raise RefusedError(
                HTTPStatus.SERVICE_UNAVAILABLE, f"no answer yet ({cause}): try again"
            ) from None

    def _page(self, status: HTTPStatus, query: dict[str, str], **content: Any) -> None:
        page = _template().render(query=query, waiting_for=self.monitor.waiting_for, **content)
        self._send(page, "text/html", status)

    def _send(self, text: str, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _not_held(query: dict[str, str]) -> str:
    name = repr(query["entity"]) + (
        f" with attribute {query['attribute']!r}" if query.get("attribute") else ""
    )
    return f"this instance does not hold {name}: it has had no report, or another instance holds it"


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader  # only a visitor should wait for this import

    environment = Environment(loader=PackageLoader(__package__, "page"), autoescape=True, trim_blocks=True)
    return environment.get_template("page.html", globals={"tables": tables, "timeline": timeline})
