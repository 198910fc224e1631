"""The daemon's settings. Every command loads them, so this imports no Kafka client."""

import os
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, field_validator
from pydantic_settings import NoDecode

from streamfuse.config import Section, Settings
from streamfuse.daemon.http.settings import HttpSettings
from streamfuse.daemon.options import Client, ClientOptions
from streamfuse.daemon.security import SecuritySettings
from streamfuse.logs import LogSettings

LEAST_MESSAGE_BYTES = 16_000
"""Below this, a rejected record's headers would leave no room for the record."""
_EXTENSION_VARIABLE = "STREAMFUSE_SECURITY__SASL__EXTENSIONS__"


class TopicSettings(Section):
    create: bool = True
    """Create missing topics, and mend settings that put those that exist at risk."""
    shards: int = Field(default=12, ge=1, le=256)
    """The most instances that can share the work. It cannot change once there is state."""
    partitions: int = Field(default=6, ge=1)
    """Of the reports topic and the fused topic."""
    replicas: int | None = Field(default=None, ge=1)
    """If unset: three, or as many as there are brokers, be they up or down."""
    message_bytes: int = Field(default=1_000_000, ge=LEAST_MESSAGE_BYTES, le=1_000_000)
    """The most that is sent at once. Less is sent where a topic takes less."""


class DaemonSettings(Settings):
    brokers: str | None = None
    """HOST:PORT, or several with commas between."""
    name: str = Field(default="streamfuse", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    """The consumer group, and the prefix of the topics."""
    inputs: Annotated[tuple[str, ...], NoDecode] = ()
    """Topics of reports, or shell-style patterns. If empty: NAME.reports."""
    client: Client | None = None
    """If unset: confluent where it is installed."""
    commit_interval: float = Field(default=0.1, gt=0, le=60)
    ratings_interval: float = Field(default=2.0, gt=0)
    """Seconds between rounds of sharing and publishing ratings. Longer where there are very many sources."""
    metadata_interval: float = Field(default=10.0, gt=0)
    """Seconds between looks for new input topics and partitions."""
    session_timeout: float = Field(default=15.0, ge=1, le=600)
    """Seconds until a silent instance loses its shards. It also bounds every wait for a broker."""
    skip_expired: bool = False
    """Go on from the oldest record left where Kafka has deleted input that was never read."""
    topics: TopicSettings = TopicSettings()
    security: SecuritySettings = SecuritySettings()
    options: ClientOptions = ClientOptions()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()

    def with_message_bytes(self, most: int) -> Self:
        topics = self.topics.model_copy(update={"message_bytes": max(LEAST_MESSAGE_BYTES, most)})
        return self.model_copy(update={"topics": topics})

    @field_validator("inputs", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        """The environment gives one text, with commas between the topics."""
        if isinstance(given, str) and '"' in given:
            raise ValueError("give the topics with commas between them, and no quotes or brackets")
        return given.replace(",", " ").split() if isinstance(given, str) else given

    @field_validator("security", mode="before")
    @classmethod
    def _spell_extensions(cls, given: Any) -> Any:
        """Variables' names arrive in lower case, but brokers know `logicalCluster` only as it is spelled."""
        for variable in os.environ:
            name = variable[len(_EXTENSION_VARIABLE) :]
            if variable.upper().startswith(_EXTENSION_VARIABLE) and not name.isupper():
                with suppress(KeyError, TypeError):  # settings given in code go over the environment
                    extensions = given["sasl"]["extensions"]
                    extensions[name] = extensions.pop(name.lower())
        return given
