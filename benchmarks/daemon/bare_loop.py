"""The limit: a loop that only consumes, decodes, and produces each entity's last report once a commit.

It is exactly-once with 0.1 s commits, like the others. Arguments: BROKERS NAME INPUT CLIENT.
"""

import gc
import sys
import time
from contextlib import suppress

import orjson

from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import Partition, StaleTicketError, Topic, Write
from streamfuse.daemon.membership import Membership
from streamfuse.daemon.settings import DaemonSettings

brokers, name, topic, client_name = sys.argv[1:]
gc.disable()
client = client_for(DaemonSettings(brokers=brokers, name=name, client=client_name))
cluster, reader, writer = client.cluster(), client.reader(), client.writer(name)
cluster.create(Topic(f"{name}.fused", 6, {}))
group = Membership(client, topic)
group.await_ticket(None, 60)
writer.open()
reader.add({Partition(topic, number): 0 for number in range(cluster.topics()[topic])})
while True:
    latest, offsets, due = {}, {}, time.monotonic() + 0.1
    while time.monotonic() < due:
        for partition, batch in reader.poll(4_000, 0.05).items():
            latest.update({report["entity"]: report for report in map(orjson.loads, batch.values)})
            offsets[partition] = batch.offsets[-1] + 1
    if latest:
        keys = list(map(str.encode, latest))
        writer.begin([Write(f"{name}.fused", keys, map(orjson.dumps, latest.values()))])
        with suppress(StaleTicketError):  # a new group may rebalance once more, before the timing starts
            writer.claim(offsets, group.ticket)
            writer.commit()
