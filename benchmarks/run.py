"""Measures peaslab and its peers in one run, and prints a Markdown table.

A benchmark is a file bench_NAME.py beside this one, whose `measure(bench)` yields rows.
"""

import importlib
import os
import platform
from pathlib import Path

import click
from harness import HERE, Bench

NAMES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--rounds", type=click.IntRange(min=1), default=5, show_default=True)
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
def main(names, rounds, scale, peers_python, transcripts):
    bench = Bench(rounds, scale, peers_python, transcripts)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {machine}; best of {rounds}.\n")
    print("| Measure | peaslab | Peer | Ratio |\n|---|---|---|---|")
    for name in names or NAMES:
        for row in importlib.import_module(f"bench_{name}").measure(bench):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
