"""The benchmarks' own side, on tiny jobs. Nothing here depends on how long anything takes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def python(*args):
    command = [sys.executable, *args]
    return subprocess.run(command, cwd=BENCHMARKS / "programs", capture_output=True, text=True)


@pytest.mark.parametrize("program", sorted(p.name for p in BENCHMARKS.glob("*/*_peaslab.py")))
def test_peaslab_gets_the_workload_right(program):
    done = python(program, "20")
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 0


@pytest.mark.parametrize(
    "cheat",
    ["time_episodes(lambda episode: 1)", "time_guard(lambda ok, age_ms: age_ms <= 60_000)"],
)
def test_wrong_answers_get_no_figure(cheat):
    done = python("-c", f"import workload; workload.{cheat}", "20")
    assert (done.returncode, done.stdout) == (1, "")
    assert "wrong answer" in done.stderr


def search(script):
    command = [sys.executable, "-c", f"import bench_twophase as b; {script}"]
    return subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True)


def test_a_search_gets_a_figure_only_with_the_published_count():
    assert re.fullmatch(r"peaslab [\d.]+ s, \d+ MiB\n", search("print(*b.peaslab(3))").stdout)
    assert "AssertionError" in search("b.STATES[3] += 1; b.peaslab(3)").stderr


def test_the_gateway_gives_the_bare_servers_answers_and_journals_them():
    done = python(BENCHMARKS / "run.py", "mcp", "--rounds", "1", "--scale", "0.01")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| An MCP read over") == 3


def test_the_table_has_a_row_for_each_kind_of_file():
    done = python(BENCHMARKS / "run.py", "batch", "--rounds", "1", "--scale", "0.0001")
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"^\| 100 cases from (.+) \| [\d.]+ s, \d+ MiB \|", done.stdout, re.M)
    assert rows == ["JSON Lines", "a JSON list", "CSV"]


def test_the_audit_brings_conversations_of_its_own():
    done = python(BENCHMARKS / "run.py", "audit", "--rounds", "1", "--scale", "0.001")
    assert done.returncode == 0, done.stderr
    assert "| An audit of 128 calls" in done.stdout
