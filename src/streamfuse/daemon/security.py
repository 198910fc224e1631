"""How to prove who we are to a cluster: TLS, client certificates and SASL. Secrets are masked."""

import ssl
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    model_validator,
)

from streamfuse.logs import conceal


def _concealed(secret: SecretStr) -> SecretStr:
    conceal(secret.get_secret_value())
    return secret


Secret = Annotated[SecretStr, AfterValidator(_concealed)]


def read_secret(path: Path) -> str:
    """A file's text without the BOM and line end that editors and `echo` add."""
    return conceal(path.read_text(encoding="utf-8-sig").rstrip("\r\n"))


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, coerce_numbers_to_str=True
    )

    def secret(self, name: str) -> str | None:
        """The secret given as `name` or in the file `name_file`."""
        value: SecretStr | None = getattr(self, name)
        path: Path | None = getattr(self, f"{name}_file")
        if value is not None and path is not None:
            raise ValueError(f"give {name} or {name}_file, not both")
        if path is not None:
            try:
                return read_secret(path)
            except (OSError, UnicodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
                raise ValueError(f"cannot read {name}_file {path}: {cause}") from None
        return None if value is None else value.get_secret_value()


class TlsSettings(Section):
    enabled: bool | None = None
    """If unset, on as soon as SASL or a TLS file is set, so that no password goes out in the clear."""
    ca_file: FilePath | None = None
    """PEM certificates to trust instead of the system's."""
    cert_file: FilePath | None = None
    """The client's PEM certificate, for mutual TLS."""
    key_file: FilePath | None = None
    key_password: Secret | None = None
    key_password_file: FilePath | None = None
    check_hostname: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        if self.ca_file or self.cert_file:
            if self.enabled is False:
                raise ValueError("enabled is false, yet TLS files are set")
            self.context()
        return self

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise ValueError(f"cannot read PEM certificates from ca_file {self.ca_file}: {error}") from None
        context.check_hostname = self.check_hostname
        if self.cert_file:
            try:  # without a password, OpenSSL would prompt for one
                context.load_cert_chain(self.cert_file, self.key_file, self.secret("key_password") or "")
            except OSError as error:
                raise ValueError(
                    f"cannot load cert_file {self.cert_file} with key_file {self.key_file}: "
                    f"they must be a PEM pair, and an encrypted key needs its key_password ({error})"
                ) from None
        return context


class SaslSettings(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
    username: str | None = None
    password: Secret | None = None
    password_file: FilePath | None = None
    token: Secret | None = None
    token_file: FilePath | None = None
    """Read again for new connections, so that another program can keep it fresh."""
    token_url: HttpUrl | None = None
    """Where to trade `client_id` and `client_secret` for tokens (OAuth's client credentials grant)."""
    client_id: str | None = None
    client_secret: Secret | None = None
    client_secret_file: FilePath | None = None
    scope: str | None = None
    extensions: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mechanism != "OAUTHBEARER":
            if not (self.username and self.secret("password")):
                raise ValueError(f"{self.mechanism} needs username, and password or password_file")
        elif bool(self.secret("token")) == bool(self.token_url):
            raise ValueError("OAUTHBEARER needs one of token, token_file and token_url")
        elif self.token_url:
            if not (self.client_id and self.secret("client_secret")):
                raise ValueError("token_url needs client_id, and client_secret or client_secret_file")
            if self.token_url.scheme != "https" and self.token_url.host not in ("localhost", "127.0.0.1"):
                raise ValueError("token_url must be https, since the client secret is sent to it")
            if self.token_url.password:
                raise ValueError("token_url must hold no password: use client_id and client_secret")
        return self


class SecuritySettings(Section):
    tls: TlsSettings = TlsSettings()
    sasl: SaslSettings | None = None

    @property
    def encrypted(self) -> bool:
        if self.tls.enabled is None:
            return bool(self.sasl or self.tls.model_fields_set - {"enabled"})
        return self.tls.enabled

    @property
    def protocol(self) -> str:
        """Kafka's name for this mix of TLS and SASL."""
        return ("SASL_" if self.sasl else "") + ("SSL" if self.encrypted else "PLAINTEXT")
