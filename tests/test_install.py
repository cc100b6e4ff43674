"""Installs peaslab as a user would, and runs it away from the checkout.

The build backend and the dependencies are this environment's, so no network is needed.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]


def run(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(program, tmp_path_factory):
    """What `git add .` would track now, committed to a new repository."""
    folder = tmp_path_factory.mktemp("repository")
    git = [
        program("git"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=",
        "-c",
        "commit.gpgsign=false",
    ]
    run(*git, "init", cwd=folder)
    run(*git, "--git-dir", folder / ".git", "--work-tree", ROOT, "add", ".", cwd=ROOT)
    run(*git, "commit", "-m", "Snapshot", cwd=folder)
    run(*git, "checkout", ".", cwd=folder)
    return folder


def wheel(repository, folder):
    """Built from the source distribution, so that a file missing from either shows."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository)
    return next(folder.glob("*.whl"))


def git_url(repository, folder):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_works(source, repository, tmp_path):
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--target", site, source(repository, tmp_path / "dist"))
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    peas = shutil.which("peas", path=site / "bin")

    imported = run(sys.executable, "-c", "import peaslab; print(peaslab.__file__)", **away)
    assert Path(imported.strip()) == site / "peaslab" / "__init__.py"
    assert (site / "peaslab" / "py.typed").is_file()

    result = json.loads(run(peas, "run", "maintenance", "--json", **away))
    assert (result["id"], result["status"]) == ("demo-1", "drafted")

    review = run(peas, "review", "--json", code=2, **away)
    assert json.loads(review)["summary"] == {"total": 7, "baselineMatches": 4, "guardedMatches": 7}
    assert review == run(sys.executable, "-m", "peaslab", "review", "--json", code=2, cwd=ROOT)

    run(peas, "new", "mine", **away)
    assert "3 of 3 as expected" in run(peas, "run", "mine/task.py", "mine/cases.csv", **away)
