"""`peas review`"""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peaslab.cli import options
from peaslab.cli.terminal import Exit, say, table
from peaslab.cli.traces import show_trace
from peaslab.core.errors import InputError
from peaslab.core.values import readable
from peaslab.evidence.build import build_record
from peaslab.evidence.config import CONFIG, read_config
from peaslab.evidence.record import RECORD, Case, Record, Run
from peaslab.evidence.stored import read_stored, store

LAB = Path(__file__).parents[1] / "lab"

SHOWN = 10
"""Cases for people, of each kind: the first, and the first that the candidate fails."""


@click.command("review")
@click.argument(
    "given", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--check", is_flag=True, help=f"Only say whether {RECORD} reproduces.")
@click.option("--update", is_flag=True, help=f"Write {RECORD}.")
@click.option("--reason", metavar="TEXT", help="Why the record changes. It is kept in the record.")
@options.as_json
def command(
    given: Path | None, check: bool, update: bool, reason: str | None, as_json: bool
) -> Exit:
    """Compare a task with its baseline, as evidence for a reviewer.

    DIR holds review.toml. With no DIR, the lab's freshness change is reviewed. The exit code is 2
    if all is well, since a person must still review it, and 1 if a case fails or the stored record
    does not reproduce.
    """
    _check_usage(given, check, update, reason)
    folder = given or LAB
    if given is None and Path(CONFIG).exists():
        click.echo("This is the lab's review. For this folder's, run: peas review .", err=True)
    config, stored = read_config(folder), read_stored(folder)
    if check and stored is None:
        raise InputError(f"{folder / RECORD}: no such file; --update --reason TEXT writes it")
    with redirect_stdout(sys.stderr):  # A policy may print.
        record = build_record(config, reason or (stored.reason if stored else None))
    differences = stored.differences(record) if stored else []
    if update:
        store(folder, record)
    stale = bool(differences) and not update

    if as_json:
        sys.stdout.buffer.write(record.encode())
    elif not (check or update):
        _show_evidence(record)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        if update or stale or not as_json:
            _show_stored(stored is not None, update, differences)
            _show_decision(record, stale)
    return Exit.FAILED if stale or record.decision == "FAILED" else Exit.PERSON_NEEDED


def _check_usage(given: Path | None, check: bool, update: bool, reason: str | None) -> None:
    if check and update:
        raise click.UsageError("give --check or --update, not both")
    if update and not (reason or "").strip():
        raise click.UsageError("--update needs --reason TEXT: say why the record changes")
    if reason is not None and not update:
        raise click.UsageError("--reason goes with --update")
    if update and given is None:
        raise click.UsageError("--update needs DIR, so that the lab's record is not hit by mistake")
    if reason and any("\ud800" <= character <= "\udfff" for character in reason):
        raise click.UsageError("--reason is not UTF-8 text")


def _show_evidence(record: Record) -> None:
    failing = {case.id for case in [c for c in record.cases if c.candidate.missed][:SHOWN]}
    shown = [case for n, case in enumerate(record.cases) if n < SHOWN or case.id in failing]
    against = f" against the baseline {record.baseline}" if record.baseline else ""
    say(f"Review of {record.candidate}{against}", bold=True)
    table(
        ["case", "expected", *(["baseline"] if record.baseline else []), "candidate"],
        [
            [case.id, _pairs(case.expect), *(_cell(run) for run in _runs(case).values())]
            for case in shown
        ],
    )
    if hidden := len(record.cases) - len(shown):
        say(f"  ... and {hidden:,} more; --json has them all")
    seen = Counter(case.visibility for case in record.cases)
    if not seen["held-out"]:
        say("  Every case was visible to its author; none is held out.")
    else:
        say(f"  Visible to the author: {seen['author-visible']:,}. Held out: {seen['held-out']:,}.")
    for case in shown:
        say()
        _show_case(case)
    say()
    say("SHA-256", bold=True)
    for name, digest in record.source_sha256.items():
        say(f"  {digest}  {name}")
    say()


def _show_case(case: Case) -> None:
    say(f"{case.id} ({case.visibility})", bold=True)
    rows = [["input", _pairs({key: item for key, item in case.input.items() if key != "id"})]]
    for role, run in _runs(case).items():
        report = {k: len(v) if isinstance(v, list) else v for k, v in run.report.items()}
        rows.append([role, f"{run.status} ({run.reason}) {_pairs(report)}"])
        rows += [["", note] for note in (run.message, *(f"MISS {m}" for m in run.missed)) if note]
    table([], rows)
    show_trace(case.candidate.trace)


def _show_stored(found: bool, updated: bool, differences: Sequence[str]) -> None:
    if updated:
        say(f"Wrote {RECORD}" + (", with these changes:" if differences else "."))
    elif differences:
        say(f"{RECORD} does not reproduce:", fg="red")
    elif found:
        say(f"{RECORD} reproduces byte for byte.")
    else:
        say(f"There is no {RECORD} yet; --update --reason TEXT writes it.")
    for difference in differences:
        say(f"  {difference}")


def _show_decision(record: Record, stale: bool) -> None:
    total, before = record.summary.total, record.summary.baseline_matches
    baseline = "" if before is None else f"baseline {before}/{total}, "
    say(f"Matches: {baseline}candidate {record.summary.guarded_matches}/{total}.")
    if failing := [case.id for case in record.cases if case.candidate.missed]:
        names = ", ".join(failing[:SHOWN]) + (", ..." if failing[SHOWN:] else "")
        say(f"FAILED: the candidate misses {names}.", fg="red", bold=True)
    elif stale:
        say("FAILED: if the change is meant, use --update --reason TEXT.", fg="red", bold=True)
    else:
        say("REVIEW_REQUIRED: matching cases are no review. Nobody has signed this.", bold=True)


def _runs(case: Case) -> dict[str, Run]:
    return {**({"baseline": case.baseline} if case.baseline else {}), "candidate": case.candidate}


def _cell(run: Run) -> str:
    return f"{run.status} MISS" if run.missed else run.status


def _pairs(data: Mapping[str, Any]) -> str:
    return " ".join(f"{k}={v if isinstance(v, str) else readable(v)}" for k, v in data.items())
