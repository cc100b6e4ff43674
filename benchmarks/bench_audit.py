"""`peas audit` of the airline task, on one file of conversations repeated many times."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import EXAMPLES, PEAS, Row, best, captured, goal, usage

AIRLINE = EXAMPLES / "airline"
CALLS = 132_400


def run(log, once, copies):
    with log.with_name("results").open("w+") as results:
        used = usage(PEAS, "audit", AIRLINE, log, "--json", stdout=results, codes=(0, 1))
        results.seek(0)
        for expected, line in zip(once * copies, map(json.loads, results), strict=True):
            assert (line["calls"], line["blocked"]) == (expected["calls"], expected["blocked"])
    return used


def measure(bench):
    source = bench.transcripts or AIRLINE / "chats.jsonl"
    _, printed = captured(PEAS, "audit", AIRLINE, source, "--json", codes=(0, 1))
    once = [json.loads(line) for line in printed.splitlines()]
    each = sum(line["calls"] for line in once)
    copies = max(bench.size(CALLS) // each, 1)
    with TemporaryDirectory() as folder:
        log, text = Path(folder, "log.jsonl"), source.read_bytes().rstrip() + b"\n"
        with log.open("wb") as file:
            file.writelines([text] * copies)
        [runs] = bench.interleave(partial(run, log, once, copies))
    used, calls = best(runs), each * copies
    what = f"An audit of {calls:,} calls in {len(text) * copies / 1e6:,.0f} MB"
    rate = calls / used.seconds
    yield Row(what, f"{used}: {rate:,.0f} calls a second", goal=goal("50,000", rate >= 50_000))
