"""One request. Everything is read-only."""

from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from prometheus_client import MetricsHandler

if TYPE_CHECKING:
    from streamfuse.daemon.http.server import Monitor


class Routes(MetricsHandler):
    def __init__(self, monitor: "Monitor", *request: Any) -> None:
        self.monitor = monitor
        self.registry = monitor.metrics.registry
        super().__init__(*request)

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path == "/metrics":
            return super().do_GET()
        problem = self.monitor.waiting_for if path == "/readyz" else self.monitor.stalled and "stalled"
        self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(f"{problem or 'ok'}\n".encode())
