"""What the commands that run a task live have in common."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

from peaslab.cli import options
from peaslab.cli import policy as policy_options
from peaslab.cli.terminal import clean
from peaslab.core.task import Task
from peaslab.core.values import Value
from peaslab.files.code import load_task
from peaslab.live import telemetry
from peaslab.live.runtime import TOOL_TIMEOUT, Runtime
from peaslab.policies.load import Choices, open_policy


class Setup(Value, gc=True):
    """The options that say what runs, and how."""

    spec: str
    tools: str
    journal: str
    policy_spec: str | None
    policy_timeout: float
    choices: Choices
    settings: dict[str, str]
    max_steps: int | None
    concurrency: int
    tool_timeout: float

    def task(self) -> Task:
        return load_task(self.spec, self.settings, self.max_steps)

    @contextmanager
    def open(self, task: Task) -> Iterator[tuple[Runtime, Any]]:
        """The runtime, and the policy."""
        timeouts: dict[str, Any] = {
            "tool_timeout": self.tool_timeout,
            "policy_timeout": self.policy_timeout,
        }
        with (
            telemetry.exporting(),
            open_policy(task, self.policy_spec, self.choices) as policy,
            Runtime(task, self.tools, self.journal, **timeouts) as runtime,
        ):
            yield runtime, policy


def setup(concurrency: int, required: bool = True) -> Callable[[Callable[..., Any]], Any]:
    """Adds TASK and those options, and hands them to the command as one `Setup`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def gather(**given: Any) -> Any:
            return command(Setup(*[given.pop(name) for name in Setup.__struct_fields__]), **given)

        return options.together(
            options.task if required else click.argument("spec", metavar="[TASK]", default=""),
            click.option(
                "--tools", required=required, metavar="FILE.py", help="A function for each action."
            ),
            options.journal,
            options.policy,
            options.policy_timeout,
            policy_options.choices,
            options.settings,
            options.max_steps,
            click.option(
                "--concurrency",
                type=click.IntRange(1, 1024),
                default=concurrency,
                show_default=True,
                metavar="N",
                help="Episodes to run at once.",
            ),
            options.tool_timeout(default=TOOL_TIMEOUT),
        )(gather)

    return decorate


def address(ctx: click.Context, _: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(?:([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\]):)?([0-9]{1,5})", text)
    if found is None or int(found[2]) > 65_535:
        raise click.BadParameter(f"expected PORT or HOST:PORT, got {text!r}")
    return found[1] or "127.0.0.1", int(found[2])


hosts = click.option(
    "--allow-host", "hosts", multiple=True, metavar="NAME", help="Accept this Host header too."
)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler])


class _OneLine(logging.Formatter):
    """Log messages quote clients, requests and other servers."""

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info and record.exc_info[1]
        return clean(record.getMessage() + (f": {error!r}" if error else ""))
