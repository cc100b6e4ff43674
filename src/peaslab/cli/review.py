"""`peas review`"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import click

from peaslab.cli import options, reviews
from peaslab.cli.terminal import Exit
from peaslab.evidence.config import CONFIG
from peaslab.evidence.document import document, newly
from peaslab.evidence.record import RECORD
from peaslab.evidence.review import review
from peaslab.evidence.signers import Signers
from peaslab.report import to_markdown, write_html

LAB = Path(__file__).parents[1] / "lab"


@click.command("review")
@click.argument("given", metavar="[DIR]", required=False, type=reviews.FOLDER)
@click.option("--check", is_flag=True, help=f"Only say whether {RECORD} reproduces.")
@click.option("--update", is_flag=True, help=f"Write {RECORD}, and name each weakening.")
@click.option(
    "--reason", metavar="TEXT", callback=reviews.utf8, help="Why it changes. The record keeps this."
)
@reviews.own_cases
@reviews.signers
@options.html
@click.option("--markdown", is_flag=True, help="Print only a report for a pull request to stdout.")
@options.as_json
def command(
    given: Path | None,
    check: bool,
    update: bool,
    reason: str | None,
    cases: Sequence[Path],
    signers: Signers | None,
    html: Path | None,
    markdown: bool,
    as_json: bool,
) -> Exit:
    """Compare a task with its baseline, as evidence for a reviewer.

    DIR holds review.toml, and its code is run. With no DIR, the lab's freshness change is reviewed.
    If all is well the exit code is 2, until a review and a reproduction are signed, and then 0.
    """
    _check_usage(given, check, update, reason)
    if markdown and as_json:
        raise click.UsageError("--markdown and --json both want stdout; choose one")
    if given is None and Path(CONFIG).exists():  # The lab's pass must not be taken for one's own.
        raise click.UsageError("with no DIR this reviews the lab; for this folder, give `.`")
    with reviews.ticking() as tick:
        done = review(
            given or LAB,
            reason=reason,
            cases=cases,
            signers=signers,
            graph=bool(html),
            needs_record=check,
            tick=tick,
        )
    if html:
        write_html(document(done), html)
    if as_json or markdown:
        sys.stdout.buffer.write(done.encode() if as_json else to_markdown(document(done)).encode())
        if update or done.stale:
            with redirect_stdout(sys.stderr):
                reviews.show_decision(done)
        return reviews.CODES[done.decision]
    if update:
        reviews.show_section(newly(done.record))
    if check or update:
        reviews.show_failures(done)
    else:
        reviews.show_evidence(done)
    reviews.show_decision(done)
    return reviews.CODES[done.decision]


def _check_usage(given: Path | None, check: bool, update: bool, reason: str | None) -> None:
    if check and update:
        raise click.UsageError("give --check or --update, not both")
    if update and not (reason or "").strip():
        raise click.UsageError("--update needs --reason TEXT: say why the record changes")
    if reason is not None and not update:
        raise click.UsageError("--reason goes with --update")
    if update and given is None:
        raise click.UsageError("--update needs DIR, so that the lab's record is not hit by mistake")
