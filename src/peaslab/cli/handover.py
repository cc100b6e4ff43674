"""`peas handover`"""

import shlex
from hashlib import sha256
from pathlib import Path

import click

from peaslab.cli import reviews
from peaslab.cli.terminal import Exit, say
from peaslab.evidence.archive import pack, to_zip
from peaslab.evidence.review import review


@click.command("handover")
@click.argument("folder", metavar="DIR", type=reviews.FOLDER)
@click.argument("archive", metavar="FILE.zip", type=click.Path(dir_okay=False, path_type=Path))
def command(folder: Path, archive: Path) -> Exit:
    """Pack the review in DIR, for another person to reproduce.

    The archive holds the hashed files, the record, its signatures, a report and instructions.
    """
    if archive.suffix != ".zip" or not archive.parent.is_dir():
        raise click.UsageError(
            f"{archive}: expected a name ending in .zip, in a folder that exists"
        )
    with reviews.ticking() as tick:
        done = review(folder, needs_record=True, tick=tick)
        files = pack(done, tick) if done.decision == "REVIEW_REQUIRED" else None
    if files is None:
        reviews.show_failures(done)
        reviews.show_decision(done)
        say("Nothing was packed.")
        return reviews.CODES[done.decision]
    archive.write_bytes(data := to_zip(files))
    say(f"Wrote {archive}", bold=True)
    for name in files:
        say(f"  {name}")
    say(f"SHA-256 {sha256(data).hexdigest()}")
    say(f"The recipient runs: peas reproduce {shlex.quote(archive.name)} FOLDER")
    say("That runs your code on their machine.")
    return Exit.OK
