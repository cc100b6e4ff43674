"""What all commands share on the terminal: exit codes, safe text, tables and progress."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from enum import IntEnum
from time import monotonic
from typing import Any, BinaryIO

import click

from peaslab.core.values import to_json

WIDEST = 50


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    PERSON_NEEDED = 2
    INCONCLUSIVE = 3
    BAD_INPUT = 4
    INTERRUPTED = 130


def clean(text: str) -> str:
    """Somebody else's text, with no way to move the cursor, change colour or start a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str = "", **style: Any) -> None:
    """One line for people."""
    click.echo(click.style(clean(text), **style) if style else clean(text))


def say_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(to_json(value) + b"\n")


@contextmanager
def json_lines(wanted: bool) -> Iterator[BinaryIO]:
    """Stdout, for results alone. If they are `wanted`, whatever a tool, a policy or a program that
    they start may print goes to stderr meanwhile."""
    if not wanted:
        yield sys.stdout.buffer
        return
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "wb") as results, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        try:
            yield results
        finally:
            os.dup2(results.fileno(), 1)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "  ") -> None:
    """Aligned columns. The last one wraps, and what follows a very wide cell goes below it."""
    lines = [[clean(cell) for cell in row] for row in ([header] if header else []) + list(rows)]
    sizes = [[len(cell) * (len(cell) <= WIDEST) for cell in line] for line in lines]
    widths = [max(column) for column in zip(*sizes, strict=True)][:-1]
    room = max(
        shutil.get_terminal_size((100, 24)).columns - len(indent) - sum(widths) - 2 * len(widths),
        30,
    )
    for number, (*cells, last) in enumerate(lines):
        start = indent
        for cell, width in zip(cells, widths, strict=True):
            if len(cell) > WIDEST:
                say(start + cell)
                start, cell = " " * len(start), ""
            start += f"{cell:{width}}  "
        for piece in textwrap.wrap(last, room, break_on_hyphens=False) or [""]:
            say((start + piece).rstrip(), dim=True if header and number == 0 else None)
            start = " " * len(start)


class Progress:
    """A bar on stderr, which appears once work at a terminal has taken a second."""

    def __init__(self, total: int | None) -> None:
        self._total = total
        self._due = monotonic() + 1 if sys.stderr.isatty() else float("inf")
        self._bar: Any = None

    def due(self) -> bool:
        return monotonic() >= self._due

    def update(self, done: int, label: str) -> None:
        if not self.due():
            return
        self._due = monotonic() + 0.1
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=Console(file=sys.stderr),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(label, total=self._total)
        self._bar.start()
        self._bar.update(0, completed=done, description=label, refresh=True)

    def hide(self) -> None:
        """Make way for other output. The next update brings the bar back."""
        if self._bar is not None:
            self._bar.stop()


@contextmanager
def progress(total: int | None = None) -> Iterator[Progress]:
    bar = Progress(total)
    try:
        yield bar
    finally:
        bar.hide()
