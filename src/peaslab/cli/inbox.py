"""`peas inbox`"""

import getpass
from collections.abc import Sequence
from itertools import islice

import click

from peaslab.cli import options
from peaslab.cli.terminal import say, say_json, table
from peaslab.cli.traces import show_trace
from peaslab.core.errors import InputError
from peaslab.core.trace import phrase
from peaslab.core.values import parse_json, readable
from peaslab.files.code import load_task
from peaslab.live.clock import moment
from peaslab.live.inbox import Inbox, Item
from peaslab.live.journal import Journal
from peaslab.live.requests import RequestError, read_requests

_shared = options.together(options.journal, options.as_json)
_answer = options.together(
    click.argument("ticket"),
    click.option("--by", metavar="NAME", help="Who is answering, if not the logged-in user."),
    click.option("--note", default="", help="Why. The agent is told the note of a refusal."),
    _shared,
)


@click.group("inbox", invoke_without_command=True)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="List at most N. For people, 50 by default.",
)
@_shared
@click.pass_context
def command(ctx: click.Context, limit: int | None, journal: str, as_json: bool) -> None:
    """List what waits for a person, answer it, or leave requests for workers."""
    if ctx.invoked_subcommand:  # These options may come before the subcommand or after it.
        ctx.default_map = {ctx.invoked_subcommand: {"journal": journal, "as_json": as_json}}
        return
    with Inbox(journal) as inbox:
        if successor := inbox.journal.moved_to():
            raise InputError(f"{inbox.journal.name}: it has moved; use {successor}")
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
@_shared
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
@_answer
def approve(ticket: str, by: str | None, note: str, journal: str, as_json: bool) -> None:
    """Allow this exact action, once. The guards run again first."""
    with Inbox(journal) as inbox:
        _confirm(inbox.approve(ticket, _name(by), note), as_json)


@command.command()
@_answer
def reject(ticket: str, by: str | None, note: str, journal: str, as_json: bool) -> None:
    """Turn the action down."""
    with Inbox(journal) as inbox:
        _confirm(inbox.reject(ticket, _name(by), note), as_json)


@command.command()
@click.option("--acted/--did-not-act", default=None, help="What the backend's own records show.")
@click.option("--result", metavar="JSON", help="With --acted: what the tool would have returned.")
@_answer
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


@command.command()
@options.task
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--by", metavar="NAME", help="Who asks, if not the logged-in user.")
@options.settings
@_shared
def submit(
    spec: str,
    files: Sequence[str],
    by: str | None,
    settings: dict[str, str],
    journal: str,
    as_json: bool,
) -> None:
    """Queue requests for `peas worker` or `peas serve` to run. FILE is as for `peas live`."""
    task, count = load_task(spec, settings), 0
    with Journal(journal) as book:
        inbox = Inbox(book)
        for line, request in read_requests(task, book, files):
            try:
                row = inbox.submit(task, request, _name(by))
            except RequestError as error:
                raise line.error(error) from None
            count += 1
            if as_json:
                say_json({"episode": row.number, "id": row.id})
    if not as_json:
        say(f"The journal has {'the request' if count == 1 else f'all {count:,} requests'}.")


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
    return say("The episode goes on when it is next run, or a worker takes it up.")
