"""`peas audit`"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from peaslab.audit.formats import millis
from peaslab.audit.logs import read_transcripts
from peaslab.audit.replay import FAILED, Audit, Auditor, Judged
from peaslab.audit.requests import read_requests
from peaslab.audit.tally import Tally, changes, line
from peaslab.audit.transcript import Transcript, Unreadable
from peaslab.cli import options
from peaslab.cli.terminal import Exit, Progress, clean, json_lines, progress, say, table
from peaslab.core.errors import InputError
from peaslab.core.values import to_json
from peaslab.files.code import load_task

SHOWN = 10
"""Transcripts for people: the first that have anything to show."""


def _time(ctx: click.Context, _: click.Parameter, time: str | None) -> int | None:
    try:
        return None if time is None else millis(time)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def _pattern(ctx: click.Context, _: click.Parameter, pattern: str | None) -> str:
    try:
        return FAILED if pattern is None else re.compile(pattern).pattern
    except re.error as error:
        raise click.BadParameter(str(error)) from None


@click.command("audit")
@options.task
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@options.settings
@click.option("--by", multiple=True, metavar="FIELD", help="Count by a field of the transcripts.")
@click.option("--baseline", metavar="TASK", help="Compare with another version of the task.")
@click.option(
    "--baseline-set",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.pairs,
    help="Set one of the baseline's parameters.",
)
@click.option("--now", metavar="TIME", callback=_time, help="For transcripts that have no time.")
@click.option("--requests", metavar="FILE", help="Each transcript's request, by id.")
@click.option("--cases", metavar="FILE", help="The cases of a `peas run`, for its requests.")
@click.option("--ignore", multiple=True, metavar="TOOL", help="Do not judge calls to this tool.")
@click.option(
    "--failed",
    metavar="REGEX",
    callback=_pattern,
    help='How a failed call\'s result starts, if not with Error or {"error":.',
)
@click.option("--shared-limits", is_flag=True, help="Add limits up over all the transcripts.")
@click.option("--all", "show_all", is_flag=True, help=f"Show every block, not {SHOWN} transcripts.")
@options.html
@options.as_json
def command(
    spec: str,
    files: Sequence[str],
    settings: dict[str, str],
    by: Sequence[str],
    baseline: str | None,
    baseline_set: dict[str, str],
    now: int | None,
    requests: str | None,
    cases: str | None,
    ignore: Sequence[str],
    failed: str,
    shared_limits: bool,
    show_all: bool,
    html: Path | None,
    as_json: bool,
) -> Exit:
    """Try the guards on recorded conversations. No tool is called.

    FILE is JSON or JSON Lines, or - for stdin. It holds OpenAI chat messages or Responses items,
    Anthropic messages, or the output of `peas run --json` or `peas live --json`.
    """

    def auditor(spec: str, settings: dict[str, str]) -> Auditor:
        task = load_task(spec, settings)
        known = read_requests(task, requests, cases)
        return Auditor(
            task, now=now, requests=known, ignore=ignore, failed=failed, shared=shared_limits
        )

    new = auditor(spec, settings)
    old = auditor(baseline or spec, baseline_set) if baseline or baseline_set else None
    fields = [*new.fields, *(old.fields if old else ()), *(path.split(".")[0] for path in by)]
    tally, shown = Tally(new.plan, by), 0
    if html:
        from peaslab.report import write_html
        from peaslab.report.conversations import Conversations

        page = Conversations(new.task, tally)
    sizes = [Path(file).stat().st_size if Path(file).is_file() else 0 for file in files]
    with (
        progress(sum(sizes) if all(sizes) else None) as bar,
        json_lines(as_json) as out,
    ):
        prompt = out.isatty() or "-" in files
        for transcript in _transcripts(files, sizes, fields, bar):
            found, before = _audit(transcript, new, old)
            tally.add(found, before)
            if html:
                page.add(found, before)
            if isinstance(found, Unreadable):
                bar.hide()
                click.echo(clean(f"Error: {found.place}: {found.error}"), err=True)
            if as_json:
                if prompt:
                    bar.hide()
                out.write(to_json(line(found, before, by)) + b"\n")
                if prompt:
                    out.flush()
            elif isinstance(found, Audit) and (rows := _rows(found, before)):
                shown += 1
                if show_all or shown <= SHOWN:
                    bar.hide()
                    say(found.transcript.id, bold=True)
                    table([], rows)
                    say()
    if html:
        write_html(page.document(), html)
    if not as_json:
        _summarise(tally, 0 if show_all else shown - SHOWN)
    if tally.unreadable:
        return Exit.BAD_INPUT
    return Exit.FAILED if tally.blocked else Exit.INCONCLUSIVE if tally.with_warnings else Exit.OK


def _transcripts(
    files: Sequence[str], sizes: Sequence[int], fields: Sequence[str], bar: Progress
) -> Iterator[Transcript | Unreadable]:
    before = 0

    def note(position: int) -> None:
        bar.update(before + position, "Auditing")

    for file, size in zip(files, sizes, strict=True):
        yield from read_transcripts(file, fields, note)
        before += size


def _audit(
    transcript: Transcript | Unreadable, new: Auditor, old: Auditor | None
) -> tuple[Audit | Unreadable, Audit | None]:
    if isinstance(transcript, Unreadable):
        return transcript, None
    try:
        return new.audit(transcript), old.audit(transcript) if old else None
    except InputError as error:
        return Unreadable(transcript.id, transcript.place, str(error)), None


def _rows(found: Audit, before: Audit | None) -> list[list[str]]:
    """With a baseline, only what has changed."""
    kinds = {"blocked": found.blocked, "asks a person": found.asked}
    if before:
        more, fewer = changes(found, before)
        kinds = {"newly blocked": more, "no longer blocked": fewer}
    calls = [(call, kind) for kind, listed in kinds.items() for call in listed]
    return [
        *(_row(call, kind) for call, kind in sorted(calls, key=lambda pair: pair[0].index)),
        *(["warning", "", ": ".join(warning)] for warning in found.warnings),
    ]


def _row(call: Judged, kind: str) -> list[str]:
    decision = call.decision
    guard = f" (guard {decision.guard})" if decision.guard else ""
    tool = {"ok": "", "failed": " The call failed anyway.", "unknown": " It has no result."}
    why = f"{kind}, {decision.reason}{guard}{': ' if decision.message else '.'}{decision.message}"
    return [f"call {call.index}", decision.proposed[:60], why + tool[call.outcome]]


def _summarise(tally: Tally, hidden: int) -> None:
    if hidden > 0:
        say(f"{hidden:,} more not shown; --all shows them.", dim=True)
        say()
    for heading, (header, *rows) in tally.tables():
        say(heading, bold=True)
        table(header, rows)
        say()
    for sentence in tally.sentences():
        say(sentence)
