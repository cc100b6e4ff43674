"""The `peas` command. Each subcommand is the module of its name, imported only when it is used."""

import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from peaslab.cli.terminal import Exit, clean
from peaslab.core.errors import InputError, suggest

COMMANDS = (
    "new",
    "describe",
    "run",
    "compare",
    "verify",
    "audit",
    "review",
    "sign",
    "handover",
    "reproduce",
    "live",
    "inbox",
    "journal",
    "mcp",
    "serve",
    "worker",
    "token",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No command {cmd_name!r}; {suggest(cmd_name, COMMANDS)}")
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            code = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # Click's own code for this, 1, means that a check failed.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return Exit.INTERRUPTED
        except SystemExit as error:  # A task's exit code must not pass for a verdict.
            raise InputError(f"the command was cut short by {error!r}") from None
        return code


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="peaslab")
def peas() -> None:
    """Build agents that cannot break their task's rules.

    TASK is a built-in name, a folder with a task.py, path.py[:name] or module:name.

    Exit codes: 0 done, 1 a check failed, 2 a person is needed, 3 inconclusive, 4 bad usage or
    input.
    """


def main(args: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = peas.main(args, "peas", standalone_mode=False)
    except click.ClickException as error:  # Click's own code for this, 2, means a person is needed.
        error.show(text := io.StringIO())
        return _complain(text.getvalue().rstrip("\n"))
    except (InputError, OSError) as error:
        return _complain(f"Error: {error}")
    except click.Abort:
        click.echo("Interrupted.", err=True)
        return Exit.INTERRUPTED
    return int(code or 0)


def _complain(message: str) -> Exit:
    click.echo("\n".join(map(clean, message.split("\n"))), err=True)
    return Exit.BAD_INPUT
