"""Security settings and pass-through options, spelled as each Kafka client wants them."""

import re
from typing import Any, Literal

from pydantic import Field, SecretStr, TypeAdapter, ValidationError, field_validator

from streamfuse.config import Section
from streamfuse.daemon.security import SecuritySettings
from streamfuse.errors import UserError
from streamfuse.logs import conceal

Client = Literal["kafka-python", "confluent"]
Role = Literal["consumer", "producer", "admin"]
Options = dict[str, bool | int | float | str | SecretStr]

RESERVED = {
    "it would break exactly-once processing": re.compile(
        r"(request\.required\.)?acks|enable\.idempotence|transactional\.id|isolation\.level"
        r"|enable\.auto\.(commit|offset\.store)|auto\.commit\.enable|auto\.offset\.reset"
        r"|group\.(protocol.*|remote\.assignor)|partition\.assignment\.strategy|partitioner"
        r"|enable\.partition\.eof|allow\.auto\.create\.topics|(key|value)\.(de)?serializer"
        r"|default\.topic\.config|test\..*"
    ),
    "it comes from `name`": re.compile(r"group\.id"),
    "it comes from `brokers`": re.compile(r"bootstrap\.servers|metadata\.broker\.list"),
}
SECRET_NAME = re.compile(r"password|passphrase|secret|\.pem$|jaas|oauthbearer\.config|proxy")


class ClientOptions(Section):
    """Passed to the Kafka client as they are. Dots and underscores in a name mean the same."""

    all: Options = Field(default_factory=dict)
    consumer: Options = Field(default_factory=dict)
    producer: Options = Field(default_factory=dict)

    @field_validator("*", mode="before")
    @classmethod
    def _check(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        options = _dotted(given)
        for name, value in options.items():
            for reason, pattern in RESERVED.items():
                if pattern.fullmatch(name.removeprefix("topic.")):  # librdkafka ignores this prefix
                    raise ValueError(f"{name} cannot be set: {reason}")
            if SECRET_NAME.search(name) and not isinstance(value, SecretStr):
                options[name] = SecretStr(conceal(str(value)))
        return options


def client_options(
    security: SecuritySettings, options: ClientOptions, client: Client, role: Role
) -> dict[str, Any]:
    """Keyword arguments for kafka-python, or a configuration for confluent-kafka. Raises UserError."""
    if security.sasl:
        security.sasl.check_credentials()
    passed = options.all | {"consumer": options.consumer, "producer": options.producer, "admin": {}}[role]
    values = {name: v.get_secret_value() if isinstance(v, SecretStr) else v for name, v in passed.items()}
    if client == "confluent":
        return _for_confluent(security) | values
    keywords = {name.replace(".", "_"): value for name, value in values.items()}
    if security.encrypted and (ignored := [name for name in keywords if name.startswith("ssl_")]):
        raise UserError(f"options: kafka-python would ignore {ignored[0]}, since TLS comes from security.tls")
    return _for_kafka_python(security) | {name: _typed(name, value) for name, value in keywords.items()}


def _for_kafka_python(security: SecuritySettings) -> dict[str, Any]:
    from streamfuse.daemon.oauth import Tokens

    options: dict[str, Any] = {"security_protocol": security.protocol}
    if security.encrypted:
        options["ssl_context"] = security.tls.context()
        options["ssl_check_hostname"] = security.tls.check_hostname
    if sasl := security.sasl:
        options["sasl_mechanism"] = sasl.mechanism
        if sasl.mechanism == "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = Tokens(sasl, security.tls.ca_file)
        else:
            options |= {"sasl_plain_username": sasl.username, "sasl_plain_password": sasl.secret("password")}
    return options


def _for_confluent(security: SecuritySettings) -> dict[str, Any]:
    from streamfuse.daemon.oauth import Tokens

    options: dict[str, Any] = {"security.protocol": security.protocol}
    if security.encrypted:
        tls = security.tls
        tls.context()  # for its clear errors
        files = {"ca": tls.ca_file, "certificate": tls.cert_file, "key": tls.key_file}
        options |= {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
        options["ssl.endpoint.identification.algorithm"] = "https" if tls.check_hostname else "none"
        if password := tls.secret("key_password"):
            options["ssl.key.password"] = password
    if sasl := security.sasl:
        options["sasl.mechanism"] = sasl.mechanism
        if sasl.mechanism == "OAUTHBEARER":
            tokens = Tokens(sasl, security.tls.ca_file)
            tokens.token()  # a failure within the callback would show only as a timeout
            options["oauth_cb"] = tokens.for_confluent
        else:
            options |= {"sasl.username": sasl.username, "sasl.password": sasl.secret("password")}
    return options


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """One spelling for each name. TOML reads an unquoted `linger.ms = 5` as nested tables."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = prefix + key.lower().replace("_", ".")
        flat |= _dotted(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _typed(name: str, value: Any) -> Any:
    """The environment gives only text, where kafka-python wants numbers and booleans as such."""
    from kafka import KafkaConsumer, KafkaProducer

    default = (KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG).get(name)
    kind = int if name.endswith("_bytes") or type(default) is float else type(default)
    try:
        return TypeAdapter(kind).validate_python(value) if kind in (int, bool) else value
    except ValidationError as error:
        raise UserError(f"options: {name}: {error.errors()[0]['msg']}") from None
