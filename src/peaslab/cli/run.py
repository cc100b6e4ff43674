"""`peas run`"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click

from peaslab.cli import options, policy
from peaslab.cli.terminal import Exit, Progress, json_lines, progress, say, table
from peaslab.cli.traces import show_result
from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.values import to_json
from peaslab.core.words import count
from peaslab.files.code import load_task
from peaslab.files.rows import Row, read_rows
from peaslab.policies.load import Choices, open_policy
from peaslab.simulation.agent import ERRORS, Agent, Usage
from peaslab.simulation.cases import Example, failures, missed, read_cases
from peaslab.simulation.models import world_of
from peaslab.simulation.result import Result
from peaslab.simulation.run import Answer, play, simulate
from peaslab.simulation.timeout import time_limit

SHOWN = 10
"""Traces for people, of each kind: the first cases, and the first that went wrong."""


@click.command("run")
@options.task
@click.argument("files", metavar="[FILE]...", nargs=-1)
@options.policy
@options.policy_timeout
@policy.choices
@options.settings
@options.max_steps
@click.option("--fail-write", is_flag=True, help="Make every write fail without acting.")
@click.option(
    "--answer",
    type=click.Choice(["approve", "reject"]),
    help="What a person says when asked, unless the case says.",
)
@click.option("--all", "show_all", is_flag=True, help=f"Show every trace, not the first {SHOWN}.")
@options.html
@options.as_json
def command(
    spec: str,
    files: Sequence[str],
    policy_spec: str | None,
    policy_timeout: float,
    choices: Choices,
    settings: dict[str, str],
    max_steps: int | None,
    fail_write: bool,
    answer: Answer | None,
    show_all: bool,
    html: Path | None,
    as_json: bool,
) -> Exit:
    """Simulate cases. No real tool is called.

    FILE is JSON, JSON Lines or CSV, or - for stdin. With no FILE, the task's demo case runs.
    A counterexample that `peas verify --save` wrote is replayed.
    """
    if len(files) == 1 and (row := _counterexample(files[0])):
        from peaslab.cli.replay import show_replay

        if policy_spec or fail_write or answer:
            raise click.UsageError("a counterexample brings its own proposals, faults and answers")
        if html:
            raise click.UsageError("to draw a counterexample, use `peas verify --html`")
        return show_replay(spec, row, settings, max_steps, as_json)
    task = load_task(spec, settings, max_steps)
    sizes = [Path(file).stat().st_size if Path(file).is_file() else 0 for file in files]
    summary = _Summary(show_all)
    if html:
        from peaslab.report import Batch, write_html

        batch = Batch(task)
    try:
        with (
            progress(sum(sizes) if all(sizes) else None) as bar,
            open_policy(task, policy_spec, choices) as chosen,
            ExitStack() as stack,
            json_lines(as_json) as out,
        ):
            if not isinstance(chosen, Agent):  # An agent keeps its own time.
                chosen = stack.enter_context(time_limit(chosen, policy_timeout))
            prompt = out.isatty() or "-" in files
            for example in _examples(task, files, sizes, bar):
                said, usage = example.answer or answer, None
                if isinstance(chosen, Agent):
                    result, usage = play(task, example.case, chosen, said, fail_write)
                else:
                    result = simulate(task, example.case, chosen, said, fail_write)
                misses = missed(result, example.expect)
                if html:
                    batch.add(example.case, result, example.expect, result.reason in ERRORS)
                if as_json:
                    fields = result.fields()
                    if misses:
                        fields["missed"] = misses
                    if usage and usage.requests:
                        fields["usage"] = usage
                    summary.cases += 1
                    summary.failed += bool(misses or "brokenRules" in fields)
                    if prompt:
                        bar.hide()
                    out.write(to_json(fields) + b"\n")
                    if prompt:
                        out.flush()
                else:
                    summary.add(example, result, misses, usage, bar)
    except InputError as error:
        if summary.cases:
            raise InputError(
                f"{error}\nStopped there, after {count(summary.cases, 'case')}."
            ) from None
        raise
    if html:
        write_html(batch.document(), html)
    if not as_json:
        summary.show()
    return Exit.FAILED if summary.failed else Exit.OK


def _counterexample(file: str) -> Row | None:
    if Path(file).is_file():
        with suppress(InputError), closing(read_rows(file)) as rows:  # Errors recur as cases'.
            row = next(rows)
            return row if row.data.get("format") == "peaslab-counterexample" else None
    return None


def _examples(
    task: Task, files: Sequence[str], sizes: Sequence[int], bar: Progress
) -> Iterator[Example]:
    if not files:
        yield Example(world_of(task).cases[0])
    done = before = read = 0

    def note(position: int) -> None:
        nonlocal read
        read = position

    for file, size in zip(files, sizes, strict=True):
        for example in read_cases(task, file, note):
            yield example
            done += 1
            if bar.due():
                bar.update(before + read, count(done, "case"))
        before, read = before + size, 0


class _Summary:
    def __init__(self, show_all: bool) -> None:
        self.show_all = show_all
        self.cases = self.failed = self.expecting = self.met = self.notable = self.hidden = 0
        self.endings: Counter[tuple[str, str]] = Counter()

    def add(
        self,
        example: Example,
        result: Result,
        misses: list[str],
        usage: Usage | None,
        bar: Progress,
    ) -> None:
        wrong, expecting = failures(misses, result.broken_rules), bool(example.expect)
        notable = bool(wrong) or result.reason in ERRORS
        self.cases += 1
        self.failed += bool(wrong)
        self.expecting += expecting
        self.met += expecting and not misses
        self.notable += notable
        self.endings[result.status, result.reason] += 1
        if self.show_all or self.cases <= SHOWN or (notable and self.notable <= SHOWN):
            bar.hide()
            if self.cases > 1:
                say()
            show_result(result.task, result, wrong, (example.case, result.history, result.worlds))
            if usage and usage.requests:
                say(f"  {_spent(usage)}", dim=True)
        else:
            self.hidden += 1

    def show(self) -> None:
        if self.cases < 2:
            return
        say()
        hidden = f" ({self.hidden:,} traces not shown; --all shows them)" if self.hidden else ""
        say(count(self.cases, "case") + hidden, bold=True)
        table([], [[f"{n:,}", *ending] for ending, n in self.endings.most_common()])
        if self.expecting:
            say(f"{self.met:,} of {self.expecting:,} as expected")
        if self.failed:
            say(f"{self.failed:,} FAILED", fg="red", bold=True)


def _spent(usage: Usage) -> str:
    cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
    late = f"; too late to propose: {', '.join(usage.unplayed)[:200]}" if usage.unplayed else ""
    return f"{usage.tokens:,} tokens{cost}{late}"
