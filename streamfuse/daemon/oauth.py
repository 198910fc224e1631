"""Bearer tokens for SASL OAUTHBEARER, in the form that each Kafka client asks for."""

import base64
import time
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import orjson
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamfuse.daemon.clients.interface import KafkaFaultError
from streamfuse.daemon.security import SaslSettings
from streamfuse.errors import UserError
from streamfuse.logs import conceal, forget

DEFAULT_LIFETIME_SECONDS = 60.0
"""How long to use a token whose lifetime nobody stated."""
REQUEST_TIMEOUT_SECONDS = 10.0


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: SaslSettings) -> None:
        self._settings = settings
        self._token = ""
        self._renew_at = self._expires_at = 0.0

    def token(self) -> str:
        """May block on the token endpoint. Raises UserError, or KafkaFaultError while it is away."""
        now, before = time.time(), self._token
        if self._settings.token_url is None:
            self._token, self._expires_at = (
                self._settings.secret("token") or "",
                now + DEFAULT_LIFETIME_SECONDS,
            )
        elif now >= self._renew_at:
            self._token, lifetime = self._fetch()
            self._renew_at, self._expires_at = now + lifetime / 2, now + lifetime
        if self._token != before:
            forget(before)
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions

    def for_confluent(self, _config: str | None) -> tuple[str, float, str, dict[str, str]]:
        return self.token(), self._expires_at, self._settings.client_id or "streamfuse", self.extensions()

    def _fetch(self) -> tuple[str, float]:
        settings = self._settings
        form = {"grant_type": "client_credentials"} | ({"scope": settings.scope} if settings.scope else {})
        request = Request(str(settings.token_url), urlencode(form).encode())
        try:
            login = ":".join(
                quote_plus(p or "") for p in (settings.client_id, settings.secret("client_secret"))
            )
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(login.encode()).decode()}"
            )
            with urlopen(request, timeout=REQUEST_TIMEOUT_SECONDS) as response:
                grant = orjson.loads(response.read())
            return conceal(str(grant["access_token"])), float(
                grant.get("expires_in", DEFAULT_LIFETIME_SECONDS)
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            refused = isinstance(error, HTTPError) and error.code < 500 and error.code not in (408, 429)
            passing = isinstance(error, OSError) and not refused
            fault = KafkaFaultError if passing else UserError
            raise fault(f"{settings.token_url} gave no access_token: {error}") from None
