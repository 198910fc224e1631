"""The whole chaos run, with each client. The last line sums it up."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from shutil import rmtree

from tools.chaos.feed import Feed, Verdict
from tools.chaos.run import Run, plan
from tools.local_kafka import LocalKafka, missing_program
from tools.traffic import Traffic

CLIENTS = ["kafka-python", "confluent"]
TOLERANCE = 0.03
SECONDS_A_FAULT = 3
"""Of undisturbed work."""
MUTANTS = {"no-fencing": ["freeze sealed"], "no-restore": ["leave"]}

say = partial(print, flush=True)


def compared(title: str, verdict: Verdict, calm: Verdict) -> list[str]:
    ratio = verdict.error / calm.error
    problems = verdict.problems + ([] if abs(ratio - 1) <= TOLERANCE else [f"error is {ratio:.3f} times"])
    say(f"{title}: error {ratio:.3f} of one calm instance's; {'; '.join(problems) or 'all checks hold'}")
    return [f"{title}: {problem}" for problem in problems]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    parser.add_argument("--reports", type=int, default=500_000)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if reason := missing_program():
        sys.exit(reason)

    folder, problems, results, caught = Path(tempfile.mkdtemp(prefix="chaos-")), [], [], 0
    clients = options.client or CLIENTS
    with LocalKafka(folder / "kafka") as kafka:
        feed = Feed(Traffic(kafka.address), "feed", options.reports, options.seed)
        rate = feed.reports / (3 * SECONDS_A_FAULT * max(options.faults, 1))
        for client in clients:
            run = partial(Run, kafka, feed, folder, client, seed=options.seed, say=say)
            calm = run().go(instances=1)
            problems += compared(f"{client}, one instance", calm, calm)
            three = run().go()
            problems += compared(f"{client}, three instances", three, calm)
            struck = run(rate=rate).go(plan(options.faults, options.seed))
            problems += compared(f"{client}, three instances and {options.faults} faults", struck, calm)
            results.append(f"{client} {struck.error / calm.error:.3f} ({three.error / calm.error:.3f} calm)")

        small = Feed(Traffic(kafka.address), "small", 40_000, options.seed)
        for client, (mutant, faults) in zip(clients * 2, MUTANTS.items(), strict=False):
            found = Run(kafka, small, folder, client, rate=1_500, mutant=mutant, say=say).go(faults).problems
            say(f"{client} with {mutant}: {'; '.join(found) or 'NOT CAUGHT'}")
            if any(sign in problem for problem in found for sign in ("miscounted", "went back", "damaged")):
                caught += 1
            else:
                problems.append(f"{mutant} was not caught")

    if problems:
        sys.exit(f"chaos FAILED (logs are in {folder}): {'; '.join(problems)}")
    rmtree(folder)
    say(
        f"chaos passed: {feed.reports:,} reports counted once and {len(feed.bad):,} bad ones rejected once "
        f"through {options.faults} faults; no time went back; error of three instances over an undisturbed "
        f"one's: {', '.join(results)}; {caught} of {len(MUTANTS)} broken builds caught"
    )


if __name__ == "__main__":
    main()
