"""`peas verify`"""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from peaslab.cli import options
from peaslab.cli.stories import show_purposes, show_verification
from peaslab.cli.terminal import Exit, progress, say, say_json
from peaslab.core.values import to_json
from peaslab.files.code import load_object, load_task
from peaslab.simulation.timeout import time_limit
from peaslab.verification.export import as_pytest
from peaslab.verification.purposes import purposes
from peaslab.verification.verdict import MAX_MEMORY_MIB, MAX_STATES, verify

CODES = {"holds": Exit.OK, "violated": Exit.FAILED, "inconclusive": Exit.INCONCLUSIVE}

_count = click.IntRange(min=1)


@click.command("verify")
@options.task
@options.settings
@click.option(
    "--faults",
    metavar="all|none|LIST",
    help="Any of fail, lost, late, crash, time, change. By default, all that the task does not "
    "assume away.",
)
@click.option(
    "--episodes", type=_count, default=1, metavar="N", help="Interleave N episodes over one world."
)
@click.option("--without", multiple=True, metavar="GUARD", help="Take this guard out.")
@click.option("--guards", is_flag=True, help="Take each guard out in turn, to show what it is for.")
@click.option("--rule", "rules", multiple=True, metavar="RULE", help="Check only this rule.")
@options.policy
@options.policy_timeout
@options.max_steps
@click.option(
    "--max-faults",
    type=_count,
    metavar="N",
    help="How many calls may go wrong in one run, if not the task's own bound.",
)
@click.option(
    "--fuzz", type=_count, metavar="N", help="Search N more times, with arguments from Hypothesis."
)
@click.option(
    "--max-states",
    type=_count,
    default=MAX_STATES,
    show_default=True,
    metavar="N",
    help="Give up after N states.",
)
@click.option(
    "--max-seconds",
    type=click.FloatRange(min=0, min_open=True),
    metavar="S",
    help="Give up after S seconds.",
)
@click.option(
    "--max-memory",
    "max_memory_mib",
    type=_count,
    default=MAX_MEMORY_MIB,
    show_default=True,
    metavar="MIB",
    help="Give up past this much memory.",
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Write the counterexample to a file that `peas run` replays.",
)
@click.option("--pytest", "as_test", is_flag=True, help="Print only the counterexample, as a test.")
@options.html
@options.as_json
def command(
    spec: str,
    settings: dict[str, str],
    guards: bool,
    policy_spec: str | None,
    policy_timeout: float,
    max_steps: int | None,
    max_faults: int | None,
    fuzz: int | None,
    save: Path | None,
    as_test: bool,
    html: Path | None,
    as_json: bool,
    **search: Any,
) -> Exit:
    """Check the rules against every possible policy, under faults."""
    if as_test and as_json:
        raise click.UsageError("--pytest and --json both want stdout; choose one")
    task = load_task(spec, settings, max_steps)
    if max_faults and task.world:
        task = replace(task, world=replace(task.world, max_faults=max_faults))
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # The task's own code may print.
        bar = stack.enter_context(progress())
        search |= {"fuzz": fuzz or 0, "progress": lambda n: bar.update(0, f"{n:,} states")}
        if policy_spec:
            if policy_spec.startswith("llm:"):
                raise click.UsageError("leave out --policy: that covers whatever a model proposes")
            policy = load_object(policy_spec, "policy")
            search["policy"] = stack.enter_context(time_limit(policy, policy_timeout))
        found = verify(task, **search)
        each = list(purposes(task, found, **search)) if guards and found else []
        if policy_spec:
            found = replace(found, bounds=replace(found.bounds, policy=policy_spec))
        if html:
            from peaslab.report import verified, write_html

            write_html(verified(task, found, each, search.get("policy")), html)

    stored = found.violations[0].counterexample if found.violations else None
    stored = stored and replace(stored, settings=settings, max_steps=max_steps)
    if save and stored:
        save.write_bytes(msgspec.json.format(to_json(stored)) + b"\n")
    if as_json:
        say_json(found.to_dict() | ({"guards": each} if guards else {}))
    elif as_test and stored:
        click.echo(as_pytest(spec, stored, found.violations[0].steps), nl=False)
    else:
        with redirect_stdout(sys.stderr if as_test else sys.stdout):
            show_verification(task, found)
            show_purposes(each)
            if stored:
                say()
                say(
                    f"Replay it with: peas run {spec} {save}"
                    if save
                    else "Keep this run with --save FILE, or as a test with --pytest."
                )
    if any(purpose.finding == "inconclusive" for purpose in each):
        return Exit.INCONCLUSIVE
    return CODES[found.verdict]
