"""Where the daemon listens, and who may see entities."""

from pydantic import Field

from streamfuse.config import Section

DEFAULT_PORT = 9480


class HttpSettings(Section):
    enabled: bool = True
    host: str = "127.0.0.1"
    """0.0.0.0 opens /metrics, /healthz and /readyz to the network, and nothing else."""
    port: int | None = Field(default=None, ge=0, le=65535)
    """If unset: the default port or, where another instance has it, any free one."""
    expose_entities: bool = False
    """Serve the page and its data to other machines too. There is no login."""
    allowed_hosts: tuple[str, ...] = ()
    """Names under which the page may be asked for, beside localhost and IP addresses."""
    max_rated_sources: int = Field(default=100, ge=0)
    """How many sources get their own series in /metrics: those with most reports."""

    def url(self, port: int | None = None) -> str:
        """Where this machine reaches the server."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{port or self.port or DEFAULT_PORT}"
