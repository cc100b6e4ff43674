"""Options that mean the same in every command."""

from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click


def together(*decorators: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As if they were written one above the other."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(decorators), command)


def pairs(ctx: click.Context, _: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"expected name=value, got {pair!r}")
    return dict(pair.split("=", 1) for pair in given)


def _page(ctx: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
    # `--html cases.csv`, with the report's name forgotten, must not cost the cases.
    if path and path.is_file() and path.stat().st_size and path.suffix not in (".html", ".htm"):
        raise click.BadParameter(f"{str(path)!r} exists and is not an .html file")
    return path


def _policy(ctx: click.Context, _: click.Parameter, spec: str | None) -> str | None:
    if spec is not None and not spec.strip():  # An unset shell variable must not mean "the usual".
        raise click.BadParameter("it is empty; leave it out to use the task's own policy")
    return spec


task = click.argument("spec", metavar="TASK")
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=pairs,
    help="Set one of the task's parameters.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON to stdout.")
html = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_page,
    metavar="FILE",
    help="Also write a report, as one web page that works offline.",
)
policy = click.option(
    "--policy",
    "policy_spec",
    metavar="POLICY",
    callback=_policy,
    help="FILE.py:NAME, a function from observation to proposal; or, to run, llm:MODEL.",
)
max_steps = click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="The step limit, if not the task's own.",
)
policy_timeout = click.option(
    "--policy-timeout",
    type=click.FloatRange(min=0.001, max=86_400),
    default=5.0,
    show_default=True,
    metavar="SECONDS",
    help="How long the policy may take over one proposal.",
)
# Each command passes the default, since importing the runtime here would slow all the others.
tool_timeout = partial(
    click.option,
    "--tool-timeout",
    type=float,
    show_default=True,
    metavar="SECONDS",
    help="How long one call may take before its outcome counts as unknown.",
)
journal = click.option(
    "--journal",
    default="peas.db",
    envvar="PEAS_JOURNAL",
    show_default="peas.db",  # Not the one in force, which may hold a password.
    show_envvar=True,
    metavar="PATH|URL",
    help="The journal: a SQLite file, or a postgresql:// URL.",
)
