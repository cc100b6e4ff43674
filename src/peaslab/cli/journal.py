"""`peas journal`"""

import re
import sys
from contextlib import nullcontext, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path

import click

from peaslab.cli import options
from peaslab.cli.terminal import Exit, say, say_json
from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.trace import phrase
from peaslab.core.words import count
from peaslab.files.code import load_task
from peaslab.live import archive
from peaslab.live.clock import moment
from peaslab.live.conformance import Surprise, surprises
from peaslab.live.journal import Journal
from peaslab.live.records import Named
from peaslab.live.replay import Difference, Judgement, Replay

SHOWN = 50
MAX_STATES = 1_000_000
UNIT_MS = {"s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}

_new_file = click.Path(dir_okay=False, path_type=Path)


@click.group("journal")
def command() -> None:
    """Replay, export, prune or copy a journal."""


@command.command()
@options.task
@options.journal
@options.settings
@options.max_steps
@click.option(
    "--episodes",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Interleave N episodes in the search of the world.",
)
@click.option(
    "--max-states",
    type=click.IntRange(min=1),
    default=MAX_STATES,
    show_default=True,
    metavar="N",
    help="Give that search up after N states.",
)
@click.option(
    "--max-seconds",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    metavar="S",
    help="Give that search up after S seconds.",
)
@options.as_json
def replay(
    spec: str,
    journal: str,
    settings: dict[str, str],
    max_steps: int | None,
    episodes: int,
    max_states: int,
    max_seconds: float,
    as_json: bool,
) -> Exit:
    """List the decisions that TASK would make differently, and what its world says cannot happen.

    No tool is called, and nothing is written.
    """
    task, out = load_task(spec, settings, max_steps), sys.stdout
    differences = 0
    with (
        Journal(journal, create=False) as book,
        book.snapshot(),
        redirect_stdout(sys.stderr),  # The task's own code may print.
    ):
        for difference in (rerun := Replay(task, book)):
            differences += 1
            with redirect_stdout(out):
                if as_json:
                    say_json(difference)
                elif differences <= SHOWN:
                    _show_difference(difference)
        if not rerun.episodes:
            raise InputError(f"{book.name} has no history of the task {task.name!r} to replay")
        pruned = book.pruned(task.name)
        found = surprises(task, book, episodes, max_states, max_seconds) if task.world else []

    if as_json:
        for surprise in found:
            say_json(surprise)
        counts = {"episodes": rerun.episodes, "decisions": rerun.decisions, "pruned": pruned}
        outcome = {"differences": differences, "surprises": len(found) if task.world else None}
        say_json({"kind": "summary"} | counts | outcome)
    else:
        _show_summary(rerun, differences, pruned)
        _show_surprises(task, found)
    if differences or any(surprise.certain for surprise in found):
        return Exit.FAILED
    return Exit.INCONCLUSIVE if found else Exit.OK


@command.command()
@click.argument("file", type=_new_file, required=False)
@options.journal
def export(file: Path | None, journal: str) -> None:
    """Write every episode with its history as JSON Lines, to a new FILE or to stdout."""
    with Journal(journal, create=False) as book:
        if file is None or str(file) == "-":
            archive.export(book, sys.stdout.buffer)
            return
        with archive.new_file(file) as out:
            done = archive.export(book, out)
    say(f"Exported {count(done, 'episode')} to {file}.")


@command.command()
@click.option(
    "--before", metavar="DATE", help="Such as 2027-01-31, or with a time. UTC by default."
)
@click.option("--older-than", "age", metavar="AGE", help="Such as 90d, 12h, 30m or 10s.")
@click.option(
    "--export",
    "file",
    type=_new_file,
    metavar="FILE",
    help="A new file for what is pruned. By default, one beside a SQLite journal.",
)
@click.option("--no-export", is_flag=True, help="Keep no copy.")
@options.journal
@options.as_json
def prune(
    before: str | None,
    age: str | None,
    file: Path | None,
    no_export: bool,
    journal: str,
    as_json: bool,
) -> None:
    """Move the history of ended episodes to a file. Duplicate protection and limits stay."""
    if (before is None) == (age is None):
        raise click.UsageError("give either --before or --older-than")
    if file and no_export:
        raise click.UsageError("give either --export or --no-export")
    with Journal(journal, create=False) as book:
        book.clock.check()
        now = book.clock()
        cutoff = _date(before) if before is not None else max(now - _age(age or ""), 0)
        stem = "peas" if "://" in journal else journal
        path = None if no_export else file or Path(f"{stem}-pruned-{now}.jsonl")
        with archive.new_file(path) if path else nullcontext() as out:
            done = archive.prune(book, cutoff, out)
    if path and not path.stat().st_size:
        path.unlink()
        path = None
    if as_json:
        say_json({"pruned": done, "before": cutoff, "export": path and str(path)})
    else:
        say(f"Pruned {count(done, 'episode')} that ended before {moment(cutoff)}.")
        if path:
            say(f"Their history is now in {path}.")


@command.command()
@click.argument("target", metavar="PATH|URL")
@click.option("--keep-open", is_flag=True, help="Leave the first one usable, as for a trial.")
@options.journal
def copy(target: str, keep_open: bool, journal: str) -> None:
    """Copy the whole journal into a new one, such as on PostgreSQL.

    The first can then only be read: two journals that both ran would repeat each other's calls.
    """
    if target == journal:  # As when $PEAS_JOURNAL already names the new one.
        raise click.UsageError("that is the journal itself; name the old one with --journal")
    with Journal(journal, create=False) as old, Journal(target) as new:
        done = archive.copy(old, new, retire=not keep_open)
    say(f"Copied {count(done, 'episode')} to {new.name}.")
    if not keep_open:
        say(f"{old.name} can now only be read.")


@command.command("move-limit")
@click.argument("task", metavar="TASK-NAME")
@click.argument("guard")
@click.option("--to", "new", metavar="GUARD", help="The guard's new name.")
@click.option("--forget", is_flag=True, help="The limit is gone for good.")
@options.journal
def move_limit(task: str, guard: str, new: str | None, forget: bool, journal: str) -> None:
    """Keep a limit's totals when its guard is renamed. Stop the workers first."""
    if bool(new) == forget:
        raise click.UsageError("give either --to or --forget")
    new = new.replace("_", "-") if new else None  # As a guard is named after its function.
    with Journal(journal, create=False) as book:
        archive.move_limit(book, task, guard, new)
    say(f"The amounts of {guard} " + (f"now count for {new}." if new else "are forgotten."))


@command.command("accept-clock")
@options.journal
def accept_clock(journal: str) -> None:
    """Go on from the present, in a journal that was written while the clock was far ahead.

    Stop its workers first. Amounts that are dated in the future count until their windows pass.
    """
    with Journal(journal, create=False) as book:
        latest, now = book.latest(), book.clock.source()
        book.write(lambda transaction: transaction.mark(now))
    say(f"The journal was last written at {moment(latest)}. It goes on from {moment(now)}.")


def _date(text: str) -> int:
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        message = f"expected a date such as 2027-01-31 or 2027-01-31T12:00, got {text!r}"
        raise click.BadParameter(message, param_hint="--before") from None
    return max(round(date.replace(tzinfo=date.tzinfo or UTC).timestamp() * 1000), 0)


def _age(text: str) -> int:
    if match := re.fullmatch(r"([0-9]{1,12})([smhd])", text):
        return int(match[1]) * UNIT_MS[match[2]]
    message = f"expected a whole number and s, m, h or d, such as 90d; got {text!r}"
    raise click.BadParameter(message, param_hint="--older-than")


def _show_difference(difference: Difference) -> None:
    say(f"{difference.id}, step {difference.step}: {_phrase(difference.proposal)}", bold=True)
    say(f"  was: {_words(difference.was, difference.proposal)}")
    say(f"  now: {_words(difference.now, difference.proposal)}")


def _words(judgement: Judgement, proposal: Named) -> str:
    text = judgement.verdict
    if judgement.enforced not in (None, proposal) and judgement.enforced:
        text += f" {_phrase(judgement.enforced)} instead"
    if judgement.reason:
        text += f", {judgement.reason}"
    if judgement.guard:
        text += f" (guard {judgement.guard})"
    return f"{text}: {judgement.message}" if judgement.message else text


def _phrase(action: Named) -> str:
    return phrase(action.name, action.args if isinstance(action.args, dict) else None)


def _show_summary(rerun: Replay, differences: int, pruned: int) -> None:
    if differences > SHOWN:
        say(f"And {differences - SHOWN:,} more; --json lists them all.")
    judged = f"{count(rerun.decisions, 'decision')} in {count(rerun.episodes, 'episode')}"
    say(f"{differences:,} of {judged} would differ.", bold=True)
    if pruned:
        say(f"Not replayed: {count(pruned, 'pruned episode')}, whose amounts count as recorded.")


def _show_surprises(task: Task, found: list[Surprise]) -> None:
    if not found:
        say("The world allows all that the tools did." if task.world else "There is no world.")
    for certain, title in ((True, "The world says this cannot happen:"), (False, "Not checked:")):
        if listed := [surprise for surprise in found if surprise.certain == certain]:
            say(title, bold=True)
            for surprise in listed:
                say(f"  {surprise}")
                times = count(surprise.count, "time")
                say(f"    {times}, first in {surprise.first}; {surprise.why}")
