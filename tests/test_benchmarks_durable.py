"""peaslab's side of the durable benchmarks, on tiny jobs. No figure is judged."""

import re
import subprocess
import sys
from pathlib import Path

import servers

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def python(*args, cwd=BENCHMARKS):
    return subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True)


def test_each_way_in_gets_the_workload_right():
    rates = (
        "b.command(20, 4), b.rate(python, 'peaslab', 20, 4, 'async'), b.rate(python, 'sqlite', 20)"
    )
    done = python("-c", f"import bench_durable as b; python = b.sys.executable; print({rates})")
    assert (done.returncode, len(done.stdout.split())) == (0, 3), done.stderr


def test_wrong_answers_and_weaker_durability_get_no_figure():
    for cheat, complaint in [
        ("time_batch(lambda count: [1] * count)", "wrong answers"),
        ("require_full_sync(durable.sqlite3.connect(durable.PATH))", "not equally durable"),
    ]:
        done = python("-c", f"import durable; durable.{cheat}", "20", cwd=BENCHMARKS / "programs")
        assert (done.returncode, done.stdout) == (1, "")
        assert complaint in done.stderr


def test_a_journal_that_is_filled_by_copying_still_runs(program):
    program("initdb", servers.PATH)
    done = python("run.py", "stored", "--rounds", "1", "--scale", "0.001")
    assert len(re.findall(r"^\| .*1,000 stored in \w+ \|", done.stdout, re.M)) == 6, done.stderr


def test_workers_get_the_workload_right(program):
    program("initdb", servers.PATH)
    program("temporal", servers.PATH)
    script = (
        "import bench_postgres as b\nwith b.Postgres() as p: print(*b.through_workers(p, 6, 2))"
    )
    done = python("-c", script)
    assert (done.returncode, len(done.stdout.split())) == (0, 3), done.stderr
