"""`peas token`"""

from typing import get_args

import click

from peaslab.cli import options
from peaslab.cli.terminal import say, say_json, table
from peaslab.live.clock import moment
from peaslab.live.journal import Journal
from peaslab.live.records import Role
from peaslab.live.tokens import Tokens


@click.group("token")
def command() -> None:
    """Create, list and revoke the tokens that HTTP clients need."""


@command.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(get_args(Role)),
    default="agent",
    show_default=True,
    help="An agent calls tools, a host sends requests, and a reviewer answers.",
)
@options.journal
def create(name: str, role: Role, journal: str) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    with Journal(journal) as book:
        say(Tokens(book).create(name, role))


@command.command("list")
@options.journal
@options.as_json
def show(journal: str, as_json: bool) -> None:
    """List the tokens, sign-in links and signed-in browsers that are valid."""
    with Journal(journal, create=False) as book:
        tokens = Tokens(book).all()
    if as_json:
        for token in tokens:
            say_json(token)
    elif tokens:
        rows = [[t.name, t.role, t.kind, moment(t.created_at)] for t in tokens]
        table(["name", "role", "kind", "created"], rows, indent="")
    else:
        say("There are no tokens.")


@command.command()
@click.argument("name")
@options.journal
def revoke(name: str, journal: str) -> None:
    """Stop a token from working, from its next request on, and sign its browsers out."""
    with Journal(journal, create=False) as book:
        Tokens(book).revoke(name)
    say(f"Revoked {name}.")
