"""`peas sign`"""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from peaslab.cli import reviews
from peaslab.cli.terminal import Exit, say
from peaslab.core.errors import InputError
from peaslab.evidence.config import read_config
from peaslab.evidence.document import updates, weakened
from peaslab.evidence.note import read_note
from peaslab.evidence.review import review
from peaslab.evidence.signatures import ROLES, Role, Statement, sign, statement_problem
from peaslab.evidence.signers import Signers


@click.command("sign")
@click.argument("folder", metavar="DIR", type=reviews.FOLDER)
@click.option("--role", type=click.Choice(ROLES), required=True, help="What you have done.")
@click.option(
    "--as",
    "signer",
    metavar="NAME",
    required=True,
    callback=reviews.utf8,
    help="Your name in the allowed-signers file.",
)
@click.option(
    "--key",
    type=reviews.FILE,
    required=True,
    help="Your SSH key, or its .pub file if ssh-agent holds it.",
)
@click.option(
    "--findings", metavar="TEXT", required=True, callback=reviews.utf8, help="What you found."
)
@reviews.own_cases
@reviews.signers
def command(
    folder: Path,
    role: Role,
    signer: str,
    key: Path,
    findings: str,
    cases: Sequence[Path],
    signers: Signers | None,
) -> Exit:
    """Sign a technical review or a reproduction of the record in DIR.

    The record is run again first, which runs its author's code. Only one that reproduces and
    passes can be signed.
    """
    read_config(folder)
    statement = Statement(role, signer, findings, 0, "")
    if problem := statement_problem(statement, read_note(folder).authors):
        raise InputError(f"{signer} cannot sign: {problem}")
    with reviews.ticking() as tick:
        done = review(folder, cases=cases, signers=signers, needs_record=True, tick=tick)
    if done.decision in ("FAILED", "INCONCLUSIVE"):
        reviews.show_failures(done)
        reviews.show_decision(done)
        say("Nothing was signed.")
        return reviews.CODES[done.decision]
    statement = replace(
        statement,
        findings=done.hide(findings),
        own_cases=len(done.own_cases),
        record_sha256=done.record.sha256(),
    )
    path = sign(folder, statement, key, done.authors, signers)
    if weakened(done.record):
        reviews.show_section(updates(done.record))
        say()
    say(f"The record reproduces. Wrote {path}.")
    say("`peas review DIR --check --signers FILE` gives the decision.")
    return Exit.OK
