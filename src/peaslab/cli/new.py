"""`peas new`"""

import os
import shlex
from importlib.resources import files
from pathlib import Path

import click

from peaslab.cli.terminal import say, table
from peaslab.core.errors import InputError

FILES = {
    "task.py": "a box office, to turn into your own task",
    "cases.csv": "cases, each with the outcome that it expects",
    "test_task.py": "tests, for pytest",
    "review.toml": "what a review runs",
    "note.toml": "the change note, for a reviewer",
}


@click.command("new")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a small working task, with cases, tests and a review, into DIR."""
    if taken := [name for name in FILES if os.path.lexists(folder / name)]:
        raise InputError(f"{folder} already has {', '.join(taken)}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        with (folder / name).open("xb") as file:
            file.write((files("peaslab") / "scaffold" / name).read_bytes())

    say("Wrote", bold=True)
    table([], [[str(folder / name), purpose] for name, purpose in FILES.items()])
    task, cases, tests, *_ = (shlex.quote((folder / name).as_posix()) for name in FILES)
    say()
    say("Next", bold=True)
    say(f"  peas describe {task}")
    say(f"  peas run {task} {cases}")
    say(f"  peas verify {task}")
    say(f"  pytest {tests}")
    say(f"  peas review {shlex.quote(folder.as_posix())}")
