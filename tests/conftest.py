import os
import shutil
import subprocess
import sys

import pytest
import servers
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def program():
    """Finds a program that pip cannot install. Without it a test is skipped, but never in CI."""

    def find(name, folder=None):
        if found := shutil.which(name, path=folder):
            return found
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        return missing(f"this test needs {name}")

    return find


@pytest.fixture(scope="module")
def browser(program):
    """Not for the whole run: Playwright keeps an event loop going, which would upset others."""
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )


@pytest.fixture(scope="session")
def postgres(program):
    program("initdb", servers.PATH)
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def temporal(program):
    program("temporal", servers.PATH)
    with servers.Temporal() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def new_place(request):
    """Gives the place for a new journal, for work in a folder. The test runs on each database."""
    if request.param == "sqlite":
        yield lambda folder: os.path.join(folder, "peas.db")  # noqa: PTH118
        return
    server, made = request.getfixturevalue("postgres"), []
    yield lambda folder: made.append(server.new_database()) or made[-1]
    for url in made:
        server.drop(url)


@pytest.fixture
def place(new_place, tmp_path, monkeypatch):
    """Commands find it too."""
    monkeypatch.setenv("PEAS_JOURNAL", place := new_place(tmp_path))
    return place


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
