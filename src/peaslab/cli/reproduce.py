"""`peas reproduce`"""

from collections.abc import Sequence
from pathlib import Path

import click

from peaslab.cli import reviews
from peaslab.cli.terminal import Exit, say
from peaslab.evidence.archive import INSIDE, REPORT, unpack
from peaslab.evidence.document import document
from peaslab.evidence.review import review
from peaslab.evidence.signers import Signers
from peaslab.report import write_html


@click.command("reproduce")
@click.argument("archive", metavar="FILE.zip", type=reviews.FILE)
@click.argument("folder", metavar="FOLDER", type=reviews.FOLDER)
@click.option("--unpack-only", is_flag=True, help="Run nothing, so that you can read it first.")
@reviews.own_cases
@reviews.signers
def command(
    archive: Path, folder: Path, unpack_only: bool, cases: Sequence[Path], signers: Signers | None
) -> Exit:
    """Unpack a handover into a new FOLDER, and run its author's code to check the record.

    The exit codes are those of `peas review --check`.
    """
    names = unpack(archive, folder)
    say(f"Unpacked {len(names):,} files into {folder}.")
    if unpack_only:
        say(f"To run the author's code and check the record: peas review {folder / INSIDE} --check")
        return Exit.OK
    say("This runs the author's code, with your rights.", fg="yellow")
    with reviews.ticking() as tick:
        done = review(folder / INSIDE, cases=cases, signers=signers, graph=True, tick=tick)
    write_html(document(done), folder / REPORT)  # No hash covers the one that came with it.
    say(f"Wrote {folder / REPORT} from this run.")
    reviews.show_failures(done)
    reviews.show_decision(done)
    return reviews.CODES[done.decision]
