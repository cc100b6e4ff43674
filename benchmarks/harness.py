"""What the benchmarks share: processes, interleaved rounds and the rows of the table."""

import json
import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from time import perf_counter
from typing import NamedTuple

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"
PEAS = Path(sysconfig.get_path("scripts")) / "peas"
sys.path.append(str(HERE.parent / "tests"))  # For servers.py.
ENV = os.environ | {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


class Row(NamedTuple):
    measure: str
    peaslab: str
    peer: str = ""
    ratio: str = ""
    goal: str = ""


def goal(text, is_met):
    return f"{text}: met" if is_met else f"**{text}: missed**"


def times(ratio, *goals):
    """The last two columns, for a rate against a peer's."""
    return f"{ratio:.1f}x as many", "; ".join(goal(f"{aim}x", ratio >= aim) for aim in goals)


class Usage(NamedTuple):
    seconds: float
    peak_mib: float

    def __str__(self):
        return f"{self.seconds:.{2 if self.seconds < 10 else 1}f} s, {self.peak_mib:,.0f} MiB"


@dataclass
class Bench:
    rounds: int
    scale: float
    peers_python: Path | None
    transcripts: Path | None = None

    @cached_property
    def peers(self):
        """A Python that has the peers. They stay out of the environment that is measured."""
        if self.peers_python:
            return self.peers_python
        python = HERE / ".venv" / "bin" / "python"
        if not python.exists():
            output(sys.executable, "-m", "venv", HERE / ".venv")
        output(python, "-m", "pip", "install", "--quiet", "-r", HERE / "requirements.txt")
        return python

    def peer(self, package):
        probe = f"from importlib.metadata import version; print(version({package!r}))"
        return f"{package} {output(self.peers, '-c', probe).strip()}"

    def size(self, count):
        return max(round(count * self.scale), 2)

    def rate(self, python, program, count):
        """How many jobs a second one of programs/ does, in a fresh process."""
        return float(output(python, HERE / "programs" / program, self.size(count)))

    def interleave(self, *sides, most=100):
        """Each side's figures. The sides take turns, so that a busy spell hits them alike."""
        rounds = range(min(self.rounds, most))
        return zip(*([side() for side in sides] for _ in rounds), strict=True)

    def race(self, measure, ours, package, theirs, *goals):
        """The row for two rates: the best round of each."""
        us, them = map(max, self.interleave(ours, theirs))
        peer = f"{them:,.0f} ({self.peer(package)})"
        return Row(measure, f"{us:,.0f}", peer, *times(us / them, *goals))


def output(*command, **env):
    return subprocess.check_output(list(map(str, command)), env=ENV | env, text=True)


def usage(*command, stdout, cwd=None, codes=(0,)):
    """Wall time and peak resident memory of a whole process, which must exit with a given code."""
    start = perf_counter()
    with subprocess.Popen(list(map(str, command)), env=ENV, stdout=stdout, cwd=cwd) as process:
        _, status, used = os.wait4(process.pid, 0)
        seconds = perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(seconds, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def best(runs):
    """The shortest time, with the highest peak."""
    return Usage(min(run.seconds for run in runs), max(run.peak_mib for run in runs))


def captured(*command, **options):
    """The usage of a whole process, and what it printed."""
    with TemporaryFile("w+") as printed:
        used = usage(*command, stdout=printed, **options)
        printed.seek(0)
        return used, printed.read()


def verify(*args, codes=(0,)):
    """The usage and the result of `peas verify`. It exits 0 only if the rules hold."""
    used, printed = captured(PEAS, "verify", *args, "--json", codes=codes)
    return used, json.loads(printed)
