"""The benchmarks' own side, on tiny jobs. Nothing here depends on how long anything takes."""

import re
import runpy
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
    rows = re.findall(
        r"^\| `batch` \| 100 cases from (.+) \| [\d.]+ s, \d+ MiB \|", done.stdout, re.M
    )
    assert rows == ["JSON Lines", "a JSON list", "CSV"]


def test_the_audit_brings_conversations_of_its_own():
    done = python(BENCHMARKS / "run.py", "audit", "--rounds", "1", "--scale", "0.001")
    assert done.returncode == 0, done.stderr
    assert "| An audit of 128 calls" in done.stdout


def test_every_job_that_grows_gets_its_answer_right():
    script = "import bench_growth as b\nfor (_, grows), (job, _) in b.JOBS.items():"
    script += " b.in_new_folder(job, **{grows: 2})"
    done = subprocess.run([sys.executable, "-c", script], cwd=BENCHMARKS, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_run_replaces_only_its_own_rows_in_the_page(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    run = runpy.run_path(str(BENCHMARKS / "run.py"))
    old = run["PAGE"].read_text("utf-8").splitlines()
    new = run["with_rows"]("\n".join(old), "guard", ["| `guard` | new |\n"]).splitlines()
    [(was, now)] = [pair for pair in zip(old, new, strict=True) if pair[0] != pair[1]]
    assert (was.split(" | ")[1], now) == ("Guard decisions a second", "| `guard` | new |")
    assert sorted(run["NAMES"]) == sorted(p.stem[6:] for p in BENCHMARKS.glob("bench_*.py"))
