"""Runs the daemon: one session after another, until it is told to stop."""

import gc
import logging
import threading
from uuid import uuid4

from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import KafkaFaultError
from streamfuse.daemon.http.server import Monitor
from streamfuse.daemon.session import Session
from streamfuse.daemon.settings import DaemonSettings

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
        monitor.metrics.shards.set(0)
        monitor.metrics.set_lag({})
        if not stop.wait(RETRY_SECONDS):
            gc.collect()  # the old engine must be gone before the new one fills
    log.info("Stopped")
