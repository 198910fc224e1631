"""Three instances on three brokers, through faults, with each client. Then builds that must fail it."""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from shutil import rmtree
from uuid import uuid4

from tools.chaos.run import Run, Verdict, plan
from tools.local_kafka import LocalCluster, missing_program

CLIENTS = ["kafka-python", "confluent"]
BROKEN_BUILDS = {
    # The client, the faults that bring it out, and what a problem that comes of it says.
    "false-offsets": ("confluent", ["leader kill measuring"] * 3, ("miscounted", "damaged", "-1001")),
    "overtaking": ("kafka-python", ["join", "leave", "kill", "join"], ("corrections do not stand",)),
    "no-fencing": ("kafka-python", ["freeze sealed"] * 2, ("miscounted", "went back", "daemon ended")),
}

say = partial(print, flush=True)


def run(folder: Path, client: str, faults: Sequence[str], seed: int, broken: str = "") -> Verdict:
    title, start = f"{client}{broken and f', built with {broken}'}", time.monotonic()
    say(f"{title}: {len(faults)} faults")
    with LocalCluster(folder / f"kafka-{uuid4().hex[:8]}") as kafka:
        verdict = Run(kafka, folder, client, broken=broken, seed=seed, say=say).go(faults)
    say(f"{title}, {time.monotonic() - start:.0f} s: {verdict.summary}")
    say(*(f"  {problem}" for problem in verdict.problems or ["all checks hold"]), sep="\n")
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", choices=[*CLIENTS, "none"], action="append", help="by default, both")
    parser.add_argument("--broken", choices=[*BROKEN_BUILDS, "none"], action="append", help="by default, all")
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if reason := missing_program():
        sys.exit(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no broker is left behind
    clients = [each for each in options.client or CLIENTS if each != "none"]
    builds = [each for each in options.broken or BROKEN_BUILDS if each != "none"]

    folder, failures = Path(tempfile.mkdtemp(prefix="chaos-")), []
    for client in clients:
        if run(folder, client, plan(options.faults, options.seed), options.seed).problems:
            failures.append(f"checks failed with {client}")
    for broken in builds:
        client, faults, signs = BROKEN_BUILDS[broken]
        problems = run(folder, client, faults, options.seed, broken).problems
        if not any(sign in problem for problem in problems for sign in signs):
            failures.append(f"the build with {broken} was not caught")

    if failures:
        sys.exit(f"chaos FAILED (logs are in {folder}): {'; '.join(failures)}")
    rmtree(folder)
    say(
        f"chaos passed: {options.faults} faults with {' and '.join(clients) or 'no client'}; "
        f"broken builds caught: {', '.join(builds) or 'none tried'}"
    )


if __name__ == "__main__":
    main()
