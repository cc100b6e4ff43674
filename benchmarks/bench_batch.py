"""A million cases through `peas run --json`, from each kind of file."""

import csv
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from harness import PEAS, Row, best, goal, usage
from programs.workload import case


class Result(msgspec.Struct):
    id: str
    drafts: list[dict]


# These stream, since a child's peak memory starts from its parent's.
def write_lines(file, count):
    file.writelines(json.dumps(case(n)) + "\n" for n in range(count))


def write_list(file, count):
    file.writelines(("," if n else "[") + json.dumps(case(n)) for n in range(count))
    file.write("]")


def write_csv(file, count):
    writer = csv.DictWriter(file, case(0))
    writer.writeheader()
    writer.writerows(map(case, range(count)))


FORMATS = [
    ("JSON Lines", "cases.jsonl", write_lines),
    ("a JSON list", "cases.json", write_list),
    ("CSV", "cases.csv", write_csv),
]


def run(cases, count):
    decode = msgspec.json.Decoder(Result).decode
    with cases.with_name("results").open("w+b") as results:
        used = usage(PEAS, "run", "freshness", cases, "--json", stdout=results)
        results.seek(0)
        for n, result in zip(range(count), map(decode, results), strict=True):
            assert (result.id, len(result.drafts)) == (f"e-{n}", 1 - n % 2), result
    return used


def measure(bench):
    count = bench.size(1_000_000)
    with TemporaryDirectory() as folder:
        for _, name, write in FORMATS:
            with Path(folder, name).open("w", newline="") as file:
                write(file, count)
        sides = [partial(run, Path(folder, name), count) for _, name, _ in FORMATS]
        for (label, _, _), runs in zip(FORMATS, bench.interleave(*sides, most=1), strict=True):
            aim = goal("Under 150 MiB", best(runs).peak_mib < 150)
            yield Row(f"{count:,} cases from {label}", str(best(runs)), goal=aim)
