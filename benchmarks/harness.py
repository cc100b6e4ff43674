"""What the benchmarks share: processes, interleaved rounds and the rows of the table."""

import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

HERE = Path(__file__).parent
PEAS = Path(sysconfig.get_path("scripts")) / "peas"
ENV = os.environ | {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


class Row(NamedTuple):
    measure: str
    peaslab: str
    peer: str = ""
    ratio: str = ""


class Usage(NamedTuple):
    seconds: float
    peak_mib: float


@dataclass
class Bench:
    rounds: int
    scale: float
    peers_python: Path | None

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

    def interleave(self, *sides):
        """Each side's figures. The sides take turns, so that a busy spell hits them alike."""
        return zip(*([side() for side in sides] for _ in range(self.rounds)), strict=True)

    def race(self, measure, ours, package, theirs):
        """The row for two rates: the best round of each."""
        us, them = map(max, self.interleave(ours, theirs))
        peer = f"{them:,.0f} ({self.peer(package)})"
        return Row(measure, f"{us:,.0f}", peer, f"{us / them:.1f}x as many")


def output(*command):
    return subprocess.check_output(list(map(str, command)), env=ENV, text=True)


def usage(*command, stdout):
    """The wall time and peak resident memory of a whole process, which must succeed."""
    start = perf_counter()
    with subprocess.Popen(list(map(str, command)), env=ENV, stdout=stdout) as process:
        _, status, used = os.wait4(process.pid, 0)
        seconds = perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(seconds, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
