"""`peas inbox`"""

import getpass
from collections.abc import Callable
from itertools import islice
from typing import Any

import click

from peaslab.cli import options
from peaslab.cli.terminal import say, say_json, table
from peaslab.cli.traces import show_trace
from peaslab.core.errors import InputError
from peaslab.core.trace import phrase
from peaslab.core.values import parse_json, readable
from peaslab.live.clock import moment
from peaslab.live.inbox import Inbox, Item

_SHARED = [options.journal, options.as_json]
_ANSWER = [
    click.argument("ticket"),
    click.option("--by", metavar="NAME", help="Who is answering, if not the logged-in user."),
    click.option("--note", default="", help="Why. The agent is told the note of a refusal."),
    *_SHARED,
]


def _with(decorators: list[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


@click.group("inbox", invoke_without_command=True)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="List at most N. For people, 50 by default.",
)
@_with(_SHARED)
@click.pass_context
def command(ctx: click.Context, limit: int | None, journal: str, as_json: bool) -> None:
    """List what waits for a person, and answer it."""
    if ctx.invoked_subcommand:  # These options may come before the subcommand or after it.
        ctx.default_map = {ctx.invoked_subcommand: {"journal": journal, "as_json": as_json}}
        return
    with Inbox(journal) as inbox:
        waiting = inbox.waiting()
        if as_json:
            for item in islice(waiting, limit):
                say_json(item)
        elif items := list(islice(waiting, limit or 50)):
            rows = [[i.ticket, i.task, i.id, phrase(i.action, i.args), _why(i)] for i in items]
            table(["ticket", "task", "episode", "action", "waits for"], rows, indent="")
            if next(waiting, None):
                say("There are more; raise --limit.")
        else:
            say("Nothing is waiting.")


@command.command()
@click.argument("name", metavar="TICKET|ID")
@_with(_SHARED)
def show(name: str, journal: str, as_json: bool) -> None:
    """Show an episode: its trace, who answered what, and exactly what waits."""
    with Inbox(journal) as inbox:
        row = inbox.find(name)
        item, (trace, answers) = inbox.item(row), inbox.history(row)
    end = row.state.ending
    if as_json:
        data = {"task": row.task, "id": row.id, "status": end.status, "reason": end.reason}
        return say_json(data | {"trace": trace, "answers": answers, "waiting": item})
    say(f"{row.task} {row.id}: {end.status} ({end.reason})", bold=True)
    show_trace(trace)
    if row.state.pruned:
        say("  Its history has been pruned.")
    for entry in answers:
        what = phrase(entry.action.name, entry.action.args) if entry.action else ""
        say(f"  {moment(entry.at)}: {what} {entry.kind} by {entry.by}. {entry.note or ''}".rstrip())
    if item:
        say()
        rows = [
            ["ticket", item.ticket],
            ["action", f"{item.action} {readable(item.args)}"],
            ["waits for", _why(item)],
            ["since", moment(item.since)],
            ["expires", moment(item.expires_at)] if item.expires_at else ["key", item.key or ""],
            ["request", readable(item.request)],
            ["facts", readable(item.facts)],
        ]
        table([], rows)
    return None


@command.command()
@_with(_ANSWER)
def approve(ticket: str, by: str | None, note: str, journal: str, as_json: bool) -> None:
    """Allow this exact action, once. The guards run again first."""
    with Inbox(journal) as inbox:
        _confirm(inbox.approve(ticket, _name(by), note), as_json)


@command.command()
@_with(_ANSWER)
def reject(ticket: str, by: str | None, note: str, journal: str, as_json: bool) -> None:
    """Turn the action down."""
    with Inbox(journal) as inbox:
        _confirm(inbox.reject(ticket, _name(by), note), as_json)


@command.command()
@click.option("--acted/--did-not-act", default=None, help="What the backend's own records show.")
@click.option("--result", metavar="JSON", help="With --acted: what the tool would have returned.")
@_with(_ANSWER)
def settle(
    acted: bool | None,
    result: str | None,
    ticket: str,
    by: str | None,
    note: str,
    journal: str,
    as_json: bool,
) -> None:
    """Say what became of a call whose outcome is unknown."""
    if acted is None or (result is not None and not acted):
        raise click.UsageError("give --acted, with any --result, or --did-not-act")
    try:
        value = None if result is None else parse_json(result)
    except InputError as error:
        raise click.BadParameter(str(error), param_hint="--result") from None
    with Inbox(journal) as inbox:
        _confirm(inbox.settle(ticket, _name(by), acted, value, note), as_json)


def _name(given: str | None) -> str:
    try:
        return getpass.getuser() if given is None else given
    except (KeyError, OSError):
        raise click.UsageError("nobody is logged in; say who you are with --by NAME") from None


def _why(item: Item) -> str:
    if item.answer:
        return f"its next run ({item.answer.done} by {item.answer.by})"
    return f"{item.reason}: {item.why}"


def _confirm(item: Item, as_json: bool) -> None:
    assert item.answer
    if as_json:
        return say_json(item)
    say(f"{item.id}: {item.action} {readable(item.args)} {item.answer.done} by {item.answer.by}.")
    return say("The episode goes on when it is next run.")
