import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


@pytest.fixture
def made(peas, tmp_path):
    """The folder of a new task."""
    assert peas("new", tmp_path).returncode == 0
    return tmp_path


def tool(*args, cwd):
    return subprocess.run([sys.executable, "-m", *args], cwd=cwd, capture_output=True, text=True)


def test_the_next_steps_work_as_printed(peas, tmp_path):
    printed = peas("new", "my tasks/first", cwd=tmp_path).stdout
    steps = [shlex.split(line) for line in printed.partition("Next\n")[2].splitlines()]
    assert {program for program, *_ in steps} == {"peas", "pytest"}
    for program, *args in steps:
        done = tool("peaslab" if program == "peas" else program, *args, cwd=tmp_path)
        assert done.returncode == (2 if args[0] == "review" else 0), done.stdout + done.stderr


def test_the_files_pass_strict_mypy_and_ruff(made):
    for check in (["mypy", "--strict"], ["ruff", "check", "--config", PYPROJECT]):
        done = tool(*check, ".", cwd=made)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_guard_holds_for_any_policy_under_every_fault(peas, made):
    assert peas("verify", made, "--faults", "all", "--episodes", 2).returncode == 0
    assert peas("verify", made, "--without", "seats-left").returncode == 1


@pytest.mark.parametrize("where", ["mine", "."])
def test_plain_pytest_passes_in_the_folder_and_above_it(peas, tmp_path, where):
    peas("new", "mine", cwd=tmp_path)
    # The script, since `python -m pytest` would put the current folder on the path.
    script = Path(sysconfig.get_path("scripts"), "pytest")
    done = subprocess.run([script], cwd=tmp_path / where, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "6 passed" in done.stdout


def test_its_tests_notice_a_weakened_guard(made):
    task = made / "task.py"
    task.write_text(task.read_text().replace("cap=facts.capacity", "cap=100"))
    assert "3 failed, 3 passed" in tool("pytest", cwd=made).stdout


@pytest.mark.parametrize("name", ["task.py", "test_task.py"])
def test_nothing_is_written_if_any_file_exists(peas, tmp_path, name):
    (tmp_path / name).write_text("mine")
    done = peas("new", tmp_path)
    assert done.returncode == 4
    assert f"already has {name}" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


@pytest.mark.parametrize("folder", ["notes", "notes/inside"])
def test_a_file_in_the_way_is_bad_input(peas, tmp_path, folder):
    (tmp_path / "notes").write_text("mine")
    done = peas("new", folder, cwd=tmp_path)
    assert done.returncode == 4
    assert "notes" in done.stderr
    assert "Traceback" not in done.stderr
