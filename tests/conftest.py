import os
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def program():
    """Finds a program that pip cannot install. Without it a test is skipped, but never in CI."""

    def find(name, folder=None):
        if found := shutil.which(name, path=folder):
            return found
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        return missing(f"this test needs {name}")

    return find


@pytest.fixture(scope="session")
def peas():
    """Runs the command in a process of its own. `input` is text, or bytes for other encodings."""

    def run(*args, input=None, cwd=None):
        done = subprocess.run(
            [sys.executable, "-m", "peaslab", *map(str, args)],
            input=input.encode() if isinstance(input, str) else input or b"",
            cwd=cwd,
            env=os.environ | {"PYTHONUTF8": "1", "COLUMNS": "100"},
            capture_output=True,
            timeout=300,
        )
        done.stdout, done.stderr = (
            stream.decode().replace(os.linesep, "\n") for stream in (done.stdout, done.stderr)
        )
        return done

    return run
