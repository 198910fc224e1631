"""Runs the daemon: one session after another, until it is told to stop."""

import gc
import logging
import threading
from uuid import uuid4

from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import KafkaFaultError, MessageTooLargeError
from streamfuse.daemon.http.server import Monitor
from streamfuse.daemon.session import Session
from streamfuse.daemon.settings import LEAST_MESSAGE_BYTES, DaemonSettings
from streamfuse.errors import UserError

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


def serve(settings: DaemonSettings, monitor: Monitor, stop: threading.Event) -> None:
    """Blocks until `stop` is set. It outlasts faults of Kafka, and raises UserError for what cannot pass."""
    client = client_for(settings)
    identity = f"{settings.name}-{uuid4().hex}"
    log.info("Connecting to %s as %s, with the %s client", settings.brokers, settings.name, client.name)
    while not stop.is_set():
        monitor.waiting_for = "connecting to Kafka"
        monitor.answer(None)
        try:
            Session(settings, client, identity, monitor, stop).run()
        except KafkaFaultError as fault:
            monitor.waiting_for = "connecting to Kafka"
            log.warning("Kafka fault: %s. Work since the last commit will be done again", fault)
            if isinstance(fault, MessageTooLargeError):
                settings = _with_smaller_messages(settings, fault)
        monitor.metrics.shards.set(0)
        monitor.metrics.set_lag({})
        if not stop.wait(RETRY_SECONDS):
            gc.collect()  # the old engine must be gone before the new one fills
    log.info("Stopped")


def _with_smaller_messages(settings: DaemonSettings, fault: MessageTooLargeError) -> DaemonSettings:
    """For a limit that was lowered while we ran, or that we have no right to see."""
    if settings.topics.message_bytes == LEAST_MESSAGE_BYTES:
        raise UserError(f"Kafka refused: {fault}: raise max.message.bytes on the topics of {settings.name}")
    smaller = settings.with_message_bytes(settings.topics.message_bytes // 2)
    log.warning("Lowering topics.message_bytes to %d", smaller.topics.message_bytes)
    return smaller
