"""Measures peaslab and its peers in one run, and prints a Markdown table.

Each of NAMES is a file bench_NAME.py beside this one, whose `measure(bench)` yields rows.
"""

import importlib
import multiprocessing
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
from harness import HERE, Bench

NAMES = [
    *["episodes", "guard", "startup", "batch", "twophase", "verify", "audit"],
    *["durable", "postgres", "stored", "mcp", "frameworks", "growth"],
]
PAGE = HERE.parent / "docs" / "performance.md"
HEAD = "| Name | Measure | peaslab | Compared with | Ratio | Goal |\n|---|---|---|---|---|---|\n"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
@click.option(
    "--scale",
    type=click.FloatRange(min=0, min_open=True),
    default=1.0,
    help="Multiply the size of every job.",
)
@click.option(
    "--peers-python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python that has requirements.txt installed. By default benchmarks/.venv is made.",
)
@click.option(
    "--transcripts",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="JSON Lines of airline conversations for `audit`. By default, those of the example.",
)
@click.option("--write", is_flag=True, help="Put these rows into the table in docs/performance.md.")
def main(names, rounds, scale, peers_python, transcripts, write):
    if write and scale != 1:
        raise click.UsageError("only figures at full scale are written")
    bench = Bench(rounds, scale, peers_python, transcripts)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {machine}; best of {rounds}.\n")
    print(HEAD, end="")
    for name in names or NAMES:
        # A child's peak of memory starts from its parent's, so none may follow another's imports.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            lines = process.submit(measured, name, bench).result()
        if write:
            PAGE.write_text(with_rows(PAGE.read_text("utf-8"), name, lines), "utf-8")


def measured(name, bench):
    lines = []
    for row in importlib.import_module(f"bench_{name}").measure(bench):
        lines.append(f"| `{name}` | {' | '.join(row)} |\n")
        print(lines[-1], end="", flush=True)
    return lines


def with_rows(page, name, lines):
    """The page, with these rows in place of that benchmark's old ones."""
    before, rest = page.split(HEAD)
    table, after = rest.split("\n## ", 1)
    kept = [line for line in table.splitlines(True) if line.strip() and _name(line) != name]
    rows = sorted(kept + lines, key=lambda line: NAMES.index(_name(line)))
    return f"{before}{HEAD}{''.join(rows)}\n## {after}"


def _name(line):
    return line.split("`")[1]


if __name__ == "__main__":
    main()
