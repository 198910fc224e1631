"""Bearer tokens for SASL OAUTHBEARER, in the form that each Kafka client asks for."""

import base64
import ssl
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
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
    def __init__(self, settings: SaslSettings, ca_file: Path | None = None) -> None:
        self._settings, self._ca_file = settings, ca_file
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
            try:
                self._token, lifetime = self._fetch()
                self._renew_at, self._expires_at = now + lifetime / 2, now + lifetime
            except KafkaFaultError:
                if time.time() >= self._expires_at:  # until then, the old one will do
                    raise
        if self._token != before:
            forget(before)
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions

    def for_confluent(self, _config: str | None) -> tuple[str, float, str, dict[str, str]]:
        return self.token(), self._expires_at, self._settings.client_id or "streamfuse", self.extensions()

    def _fetch(self) -> tuple[str, float]:
        """Returns a token and its lifetime."""
        failed = f"{self._settings.token_url} gave no access_token"
        try:
            with urlopen(self._request(), timeout=REQUEST_TIMEOUT_SECONDS, context=self._trust()) as response:
                grant = orjson.loads(response.read())
            return conceal(str(grant["access_token"])), float(
                grant.get("expires_in", DEFAULT_LIFETIME_SECONDS)
            )
        except HTTPError as error:
            passing = error.code >= 500 or error.code in (408, 429)
            raise (KafkaFaultError if passing else UserError)(f"{failed}: {error}{_reason(error)}") from None
        except (OSError, HTTPException, orjson.JSONDecodeError) as error:  # the last two: a reply cut short
            if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
                raise UserError(f"{failed}: {error}: add its authority to security.tls.ca_file") from None
            raise KafkaFaultError(f"{failed}: {error}") from None
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{failed}: its reply is no grant ({error})") from None

    def _request(self) -> Request:
        settings = self._settings
        form = {"grant_type": "client_credentials"} | ({"scope": settings.scope} if settings.scope else {})
        login = ":".join(
            quote_plus(part or "") for part in (settings.client_id, settings.secret("client_secret"))
        )
        request = Request(str(settings.token_url), urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
        return request

    def _trust(self) -> ssl.SSLContext:
        """The system's authorities too: brokers with a private one often take a public provider's tokens."""
        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as for brokers
        if self._ca_file:
            context.load_verify_locations(self._ca_file)
        return context


def _reason(error: HTTPError) -> str:
    """What the endpoint says of a refusal, in the fields of RFC 6749, section 5.2."""
    with error, suppress(OSError, HTTPException, ValueError, TypeError):
        body = orjson.loads(error.read())
        return "".join(f": {body[key]!s:.500}" for key in ("error", "error_description") if key in body)
    return ""
