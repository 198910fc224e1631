"""How to prove who we are to a cluster: TLS, client certificates and SASL.

Files and secrets are looked at only when a client is made, since commands that never connect load these too.
"""

import ssl
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, HttpUrl, SecretStr, model_validator

from streamfuse.config import Section
from streamfuse.errors import UserError
from streamfuse.logs import conceal


def _concealed(secret: SecretStr) -> SecretStr:
    conceal(secret.get_secret_value())
    return secret


Secret = Annotated[SecretStr, AfterValidator(_concealed)]
File = Annotated[Path, AfterValidator(Path.expanduser)]


class _WithSecrets(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    def secret(self, name: str) -> str | None:
        """The secret given as `name` or in the file `name_file`. Raises UserError."""
        value: SecretStr | None = getattr(self, name)
        path: Path | None = getattr(self, f"{name}_file")
        if path is None:
            return None if value is None else value.get_secret_value()
        if value is not None:
            raise UserError(f"security: give {name} or {name}_file, not both")
        try:  # editors and `echo` add a BOM or a line end, which is no part of the secret
            return conceal(path.read_text(encoding="utf-8-sig").rstrip("\r\n"))
        except OSError as error:
            raise UserError(f"cannot read {name}_file {path}: {error.strerror}") from None
        except UnicodeError:
            raise UserError(f"cannot read {name}_file {path}: it is not UTF-8 text") from None


class TlsSettings(_WithSecrets):
    enabled: bool | None = None
    """If unset, on as soon as SASL or anything here is set, so that no password goes out in the clear."""
    ca_file: File | None = None
    """PEM certificates to trust instead of the system's."""
    cert_file: File | None = None
    """The client's PEM certificate, for mutual TLS."""
    key_file: File | None = None
    key_password: Secret | None = None
    key_password_file: File | None = None
    check_hostname: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        if self.enabled is False and (self.ca_file or self.cert_file):
            raise ValueError("enabled is false, yet TLS files are set")
        return self

    def context(self) -> ssl.SSLContext:
        """Raises UserError if a file is not what it should be."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise UserError(
                f"cannot read PEM certificates from ca_file {self.ca_file}: {error.strerror}"
            ) from None
        context.check_hostname = self.check_hostname
        # Python 3.13 adds strict checks that Kafka's other clients lack, and that many private CAs fail.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.cert_file:
            try:  # given no password at all, OpenSSL would prompt for one
                context.load_cert_chain(self.cert_file, self.key_file, self.secret("key_password") or "")
            except OSError as error:
                pair = "they must be a matching PEM pair, and an encrypted key needs its key_password"
                cause = pair if isinstance(error, ssl.SSLError) else error.strerror
                raise UserError(
                    f"cannot load cert_file {self.cert_file} and key_file {self.key_file}: {cause}"
                ) from None
        return context


class SaslSettings(_WithSecrets):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
    username: str | None = None
    password: Secret | None = None
    password_file: File | None = None
    token: Secret | None = None
    token_file: File | None = None
    """Read again for new connections, so that another program can keep it fresh."""
    token_url: HttpUrl | None = None
    """Where to trade `client_id` and `client_secret` for tokens (OAuth's client credentials grant)."""
    client_id: str | None = None
    client_secret: Secret | None = None
    client_secret_file: File | None = None
    scope: str | None = None
    extensions: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if url := self.token_url:
            if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
                raise ValueError("token_url must be https, since the client secret is sent to it")
            if url.password:
                raise ValueError("token_url must hold no password: use client_id and client_secret")
        return self

    def check_credentials(self) -> None:
        """Raises UserError if the mechanism lacks something."""
        if self.mechanism != "OAUTHBEARER":
            if not (self.username and self.secret("password")):
                raise UserError(
                    f"security.sasl: {self.mechanism} needs username, and password or password_file"
                )
        elif bool(self.secret("token")) == bool(self.token_url):
            raise UserError("security.sasl: OAUTHBEARER needs one of token, token_file and token_url")
        elif self.token_url and not (self.client_id and self.secret("client_secret")):
            raise UserError(
                "security.sasl: token_url needs client_id, and client_secret or client_secret_file"
            )


class SecuritySettings(Section):
    tls: TlsSettings = TlsSettings()
    sasl: SaslSettings | None = None

    @property
    def encrypted(self) -> bool:
        if self.tls.enabled is None:
            return bool(self.sasl or self.tls.model_dump(exclude_unset=True, exclude_none=True))
        return self.tls.enabled

    @property
    def protocol(self) -> str:
        """Kafka's name for this mix of TLS and SASL."""
        return ("SASL_" if self.sasl else "") + ("SSL" if self.encrypted else "PLAINTEXT")
