"""The adapters' benchmark, on a tiny job. It checks each side's calls itself."""

import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parents[1] / "benchmarks" / "run.py"


def test_each_framework_gets_a_row_for_reads_and_for_writes():
    command = [sys.executable, RUN, "frameworks", "--rounds", "1", "--scale", "0.01"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" ms (unguarded) |") == 8
    assert "| Gymnasium steps a second" in done.stdout
