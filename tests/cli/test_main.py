"""What every command shares: help, usage errors and the ways in which it can be cut short."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from peaslab.cli import COMMANDS

PEAS = [sys.executable, "-m", "peaslab"]


def test_help_lists_every_command(peas):
    done = peas("--help")
    listed = [line.split()[0] for line in done.stdout.partition("Commands:\n")[2].splitlines()]
    assert (done.returncode, listed) == (0, list(COMMANDS))


def test_version(peas):
    assert peas("--version").stdout.split()[-1] == version("peaslab")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Usage: peas"),
        (["rnu"], "No command 'rnu'; did you mean 'run'?"),
        (["--nope"], "No such option"),
        (["run"], "Missing argument 'TASK'"),
        (["run", "maintenance", "--policy"], "requires an argument"),
        (["run", "maintenance", "--answer", "maybe"], "'maybe' is not one of"),
        (["run", "maintenance", "--set", "max_steps"], "expected name=value, got 'max_steps'"),
        (["describe", "maintenance", "more"], "unexpected extra argument"),
    ],
)
def test_a_usage_error_exits_4_and_never_2(peas, args, message):
    done = peas(*args)
    assert (done.returncode, done.stdout) == (4, "")
    assert message in done.stderr


@pytest.mark.parametrize("args", [["describe", "maintenance"], ["run", "maintenance"], ["run"]])
def test_escape_sequences_in_arguments_stay_text(peas, args):
    done = peas(*args, "\x1b]0;title\x07.py")
    assert done.returncode == 4
    assert "\\x1b]0;title\\x07.py" in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize("args", [["run"], ["run", "--json"], ["describe"]])
def test_a_closed_pipe_is_quiet_and_is_no_failed_check(args):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        command = [*PEAS, *args, "maintenance"]
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (130, b"")


def test_ctrl_c_ends_the_run_without_a_traceback(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "def policy(seen):\n    print('thinking', flush=True)\n    while True: pass"
    )
    with subprocess.Popen(
        [*PEAS, "run", "maintenance", "--policy", "stuck.py", "--policy-timeout", "60"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A job that a shell started in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "thinking\n"
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, out, err.strip()) == (130, "", "Interrupted.")


def test_text_that_the_terminal_cannot_encode_is_escaped(tmp_path):
    source = "from peaslab import Read, Task\ntask = Task(name='caf\\xe9', actions=[Read])"
    (tmp_path / "task.py").write_text(source)
    env = os.environ | {"PYTHONIOENCODING": "cp1251"}
    done = subprocess.run([*PEAS, "describe", tmp_path], env=env, capture_output=True)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, b"caf\\xe9")
