"""Who may see entities and ratings."""

from email.message import Message
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from streamfuse.daemon.http.settings import HttpSettings

PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via")


def refusal(settings: HttpSettings, client: str, server: str, headers: Message) -> str | None:
    """Why a request from address `client` to address `server` may not see them, if it may not."""
    proxied = any(name in headers for name in PROXY_HEADERS)
    if not settings.expose_entities and (proxied or not (_is_loopback(client) and _is_loopback(server))):
        return "entities and ratings are served on loopback only, unless http.expose_entities is set"
    if not _is_trusted(headers.get("Host", ""), settings.allowed_hosts):
        return "this host name is not in http.allowed_hosts"
    return None


def _is_loopback(text: str) -> bool:
    address = ip_address(text)
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return (mapped or address).is_loopback


def _is_trusted(host: str, allowed: tuple[str, ...]) -> bool:
    """A web site can point its own name at this machine, and so read the page in a visitor's browser."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if name not in ("localhost", *map(str.lower, allowed)):
            ip_address(name)
    except ValueError:
        return False
    return True
