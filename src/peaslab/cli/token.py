"""`peas token`"""

from typing import get_args

import click

from peaslab.cli import options
from peaslab.cli.terminal import say, say_json, table
from peaslab.live.clock import moment
from peaslab.live.tokens import Role, Tokens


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
    help="Only an agent's token may call tools.",
)
@options.journal
def create(name: str, role: Role, journal: str) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    say(Tokens(journal).create(name, role))


@command.command("list")
@options.journal
@options.as_json
def show(journal: str, as_json: bool) -> None:
    """List the tokens that are valid."""
    tokens = Tokens(journal).all()
    if as_json:
        for token in tokens:
            say_json(token)
    elif tokens:
        rows = [[token.name, token.role, moment(token.created_at)] for token in tokens]
        table(["name", "role", "created"], rows, indent="")
    else:
        say("There are no tokens.")


@command.command()
@click.argument("name")
@options.journal
def revoke(name: str, journal: str) -> None:
    """Stop a token from working, from its next request on."""
    Tokens(journal).revoke(name)
    say(f"Revoked {name}.")
