"""What a user would write instead of `fuse`: the median of each source's latest value, at every change."""

import statistics
import sys
from collections import defaultdict
from pathlib import Path

import orjson


def main(events: str, output: str, kind: str) -> None:
    middle = statistics.median if kind == "number" else statistics.mode
    latest = defaultdict(dict)
    published = {}
    with Path(events).open("rb") as lines, Path(output).open("wb") as out:
        for line in lines:
            report = orjson.loads(line)
            entity = report["entity"]
            values = latest[entity]
            values[report["source"]] = report["value"]
            value = middle(values.values())
            if published.get(entity) != value:
                published[entity] = value
                out.write(orjson.dumps({"entity": entity, "value": value, "time": report["time"]}) + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
