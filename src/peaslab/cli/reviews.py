"""What the commands around a review share: options, exit codes and its text for people."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from peaslab.cli.stories import show_purposes, show_story
from peaslab.cli.terminal import Exit, progress, say, table
from peaslab.cli.traces import show_trace
from peaslab.core.values import readable
from peaslab.core.words import count
from peaslab.evidence import document
from peaslab.evidence.record import RECORD, Case, Run
from peaslab.evidence.review import Review
from peaslab.evidence.signers import read_signers
from peaslab.report import Code, Section, Table
from peaslab.report.words import finding
from peaslab.verification.summary import bounds_table
from peaslab.verification.verdict import Verification

SHOWN = 10
"""Cases for people, of each kind: the first, and the first that the candidate fails."""
SHOWN_DIFFERENCES = 200

CODES = {
    "APPROVED": Exit.OK,
    "FAILED": Exit.FAILED,
    "REVIEW_REQUIRED": Exit.PERSON_NEEDED,
    "INCONCLUSIVE": Exit.INCONCLUSIVE,
}
_COLOURS = {"APPROVED": "green", "FAILED": "red", "INCONCLUSIVE": "yellow"}

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

signers = click.option(
    "--signers",
    type=FILE,
    envvar="PEAS_SIGNERS",
    show_envvar=True,
    callback=lambda _, __, path: path and read_signers(path),
    help="Your allowed-signers file. Without one, no signature counts.",
)
own_cases = click.option(
    "--cases", type=FILE, multiple=True, help="Also run these cases of your own, reported apart."
)


def utf8(ctx: click.Context, _: click.Parameter, text: str | None) -> str | None:
    if text and any("\ud800" <= character <= "\udfff" for character in text):
        raise click.BadParameter("it is not UTF-8 text")
    return text


@contextmanager
def ticking() -> Iterator[Callable[[], None]]:
    with progress() as bar:
        yield lambda: bar.update(0, "Running the review")


def show_evidence(done: Review) -> None:
    record = done.record
    say(document.title(record), bold=True)
    shown = _show_cases(record.cases)
    seen = Counter(case.visibility for case in record.cases)
    if not seen["held-out"]:
        say("  Every case was visible to its author; none is held out.")
    for case in shown:
        _show_case(case)
    show_section(document.newly(record))
    _show_verification(record.verification)
    show_purposes(record.guards)
    for section in (document.irreversible, document.note, document.updates):
        show_section(section(record))
    say()
    say("SHA-256", bold=True)
    for name, digest in record.source_sha256.items():
        say(f"  {digest}  {name}")


def show_failures(done: Review) -> None:
    """For the short forms, which leave the evidence out."""
    for case in [case for case in done.record.cases if case.candidate.missed][:SHOWN]:
        _show_case(case)
    if (found := done.record.verification) is not None and found.violations:
        _show_verification(found)


def show_decision(done: Review) -> None:
    record = done.record
    for name, output in list(done.test_output.items())[:SHOWN]:
        show_section(Section(f"FAILED {name}", (Code(output),)))
    if done.own_cases:
        say()
        say("The reviewer's own cases, which are no part of the record", bold=True)
        for case in _show_cases(done.own_cases):
            if case.candidate.missed:
                _show_case(case)
    if done.signatures:
        show_section(document.sign_off(done))
    say()
    _show_stored(done)
    for caution in filter(None, (document.weakened(record), document.cut_short(record))):
        say(caution, fg="yellow")
    found = record.verification
    verdict = "not run, with no rules" if found is None else found.verdict
    say(f"Verification: {verdict}. Tests: {document.test_count(record)}.")
    say(f"Matches: {_matches(record.cases)}.")
    if held := [case for case in record.cases if case.visibility == "held-out"]:
        say(f"Of those, held out: {_matches(held)}.")
    if done.own_cases:
        say(f"The reviewer's own: {_matches(done.own_cases)}.")
    say(f"{done.decision}: {done.why}", bold=True, fg=_COLOURS.get(done.decision))


def show_section(section: Section, indent: str = "") -> None:
    if section.blocks and not indent:
        say()
    if section.blocks:
        say(indent + section.heading, bold=True)
    indent += "  "
    for block in section.blocks:
        if isinstance(block, Section):
            show_section(block, indent)
        elif isinstance(block, Table):
            table([name.lower() for name in block.header], block.rows, indent)
        elif isinstance(block, Code):
            for line in block.text.splitlines():
                say(indent + line)
        else:
            table([], [[block]], indent)


def _show_verification(found: Verification | None) -> None:
    if found is None:
        show_section(document.UNVERIFIED)
        return
    say()
    say(f"Verification: {found.verdict} ({count(found.states, 'state')})", bold=True)
    if found.violations and (stored := found.violations[0].counterexample):
        show_story(stored.cases, found.violations[0].steps)
    notes = [*map(finding, found.violations), *(f"Warning: {text}" for text in found.warnings)]
    table([], [[note] for note in notes])
    table([], bounds_table(found.bounds))


def _show_stored(done: Review) -> None:
    if done.updated:
        say(f"Wrote {RECORD}" + (", with these changes:" if done.differences else "."))
    elif done.differences:
        say(f"{RECORD} does not reproduce:", fg="red")
    elif done.stored:
        say(f"{RECORD} reproduces byte for byte.")
    else:
        say(f"There is no {RECORD} yet; --update --reason TEXT writes it.")
    for difference in done.differences[:SHOWN_DIFFERENCES]:
        say(f"  {difference}")
    if rest := len(done.differences[SHOWN_DIFFERENCES:]):
        say(f"  ... and {rest:,} more" + ("; --json has them all" if done.stale else ""))
    if done.stale:
        say("If the change is meant, run: peas review DIR --update --reason TEXT")
    for weakening in done.record.updates[-1].weakenings if done.updated else ():
        say(f"WEAKENED {weakening}", fg="yellow", bold=True)


def _show_cases(cases: Sequence[Case]) -> list[Case]:
    failing = {case.id for case in [c for c in cases if c.candidate.missed][:SHOWN]}
    shown = [case for n, case in enumerate(cases) if n < SHOWN or case.id in failing]
    table(
        ["case", "expected", *_runs(cases[0])],
        [[case.id, _pairs(case.expect), *map(_cell, _runs(case).values())] for case in shown],
    )
    if hidden := len(cases) - len(shown):
        say(f"  ... and {hidden:,} more; --json has them all")
    return shown


def _show_case(case: Case) -> None:
    say()
    say(f"{case.id} ({case.visibility})", bold=True)
    rows = [["input", _pairs({key: item for key, item in case.input.items() if key != "id"})]]
    for role, run in _runs(case).items():
        report = {k: len(v) if isinstance(v, list) else v for k, v in run.report.items()}
        rows.append([role, f"{run.status} ({run.reason}) {_pairs(report)}"])
        rows += [["", note] for note in (run.message, *(f"MISS {m}" for m in run.missed)) if note]
    table([], rows)
    show_trace(case.candidate.trace)


def _matches(cases: Sequence[Case]) -> str:
    return ", ".join(
        f"{role} {sum(not _runs(case)[role].missed for case in cases)}/{len(cases)}"
        for role in _runs(cases[0])
    )


def _runs(case: Case) -> dict[str, Run]:
    return {**({"baseline": case.baseline} if case.baseline else {}), "candidate": case.candidate}


def _cell(run: Run) -> str:
    return f"{run.status} MISS" if run.missed else run.status


def _pairs(data: Mapping[str, Any]) -> str:
    return " ".join(f"{k}={v if isinstance(v, str) else readable(v)}" for k, v in data.items())
