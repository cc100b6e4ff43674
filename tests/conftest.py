import os
import subprocess
import sys

import pytest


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
