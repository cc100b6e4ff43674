"""`peas compare`"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path

import click

from peaslab.cli import options, policy
from peaslab.cli.terminal import Exit, progress, say, say_json, table
from peaslab.core.errors import InputError
from peaslab.core.sensitive import Secrets, masked
from peaslab.core.task import Task
from peaslab.core.words import count
from peaslab.files.code import load_task
from peaslab.policies.compare import Score, Tally, Trial, trials
from peaslab.policies.intervals import Rate
from peaslab.policies.load import Choices, label, open_policy
from peaslab.simulation.cases import Example, read_cases
from peaslab.simulation.models import world_of

OWN = "own"
KEPT = 100
"""Traces in the web page for each policy: the first that went wrong, one for a case."""
MAX_ROWS = 1000
METHOD = (
    "Brackets are 95% Wilson intervals over cases, not episodes, since trials of one case are not "
    "independent. More cases narrow them; more trials do not."
)
NO_EXPECTATIONS = "No case has an `expect`, so success cannot be measured."


@click.command("compare")
@options.task
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option(
    "--policy",
    "policy_specs",
    multiple=True,
    required=True,
    metavar="POLICY",
    help=f"FILE.py:NAME, llm:MODEL, or `{OWN}` for the task's. Give it once for each.",
)
@click.option(
    "--trials",
    "repeats",
    type=click.IntRange(1, 10_000),
    default=5,
    show_default=True,
    metavar="N",
    help="Episodes for each case and policy.",
)
@click.option(
    "-k", type=click.IntRange(min=1), metavar="K", help="The k of pass^k.  [default: the trials]"
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1024),
    default=4,
    show_default=True,
    metavar="N",
    help="Episodes of a model or a sandbox to run at once.",
)
@options.policy_timeout
@policy.choices
@options.settings
@options.max_steps
@options.html
@options.as_json
def command(
    spec: str,
    files: Sequence[str],
    policy_specs: Sequence[str],
    repeats: int,
    k: int | None,
    concurrency: int,
    policy_timeout: float,
    choices: Choices,
    settings: dict[str, str],
    max_steps: int | None,
    html: Path | None,
    as_json: bool,
) -> Exit:
    """Compare policies over repeated simulations of the same cases.

    With no FILE, the cases are those of the task's world. The exit code is 1 if a rule was broken.
    """
    k, names = k or repeats, [label(each) for each in policy_specs]
    if k > repeats:
        raise click.UsageError(f"pass^{k} needs at least {k} trials")
    if not all(map(str.strip, names)) or len(set(names)) < len(names):
        raise click.UsageError("each --policy must name a different policy")
    task = load_task(spec, settings, max_steps)
    examples = _examples(task, files)
    tallies = [Tally(name, examples) for name in names]
    kept: list[dict[int, Trial]] = [{} for _ in names]
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # A policy may print.
        policies = [  # All are opened first, so that a mistyped one costs nothing.
            stack.enter_context(open_policy(task, None if each == OWN else each, choices))
            for each in policy_specs
        ]
        bar, done = stack.enter_context(progress(len(names) * len(examples) * repeats)), 0
        for chosen, tally, wrong in zip(policies, tallies, kept, strict=True):
            run = trials(task, examples, chosen, repeats, concurrency, policy_timeout)
            with closing(run):
                for trial in run:
                    if tally.add(trial) and len(wrong) < KEPT:
                        wrong.setdefault(trial.case, trial)
                    bar.update(done := done + 1, tally.policy)

    scores = [tally.score(k) for tally in tallies]
    size = f"{len(examples):,} case{'s' * (len(examples) > 1)}, {repeats:,} trial"
    size += "s of each" if repeats > 1 else " of each"
    notes = [METHOD] if scores[0].safe_success else [METHOD, NO_EXPECTATIONS]
    if html:
        _write_page(html, task, examples, tallies, kept, _rows(scores, k), size, notes)
    if as_json:
        say_json({"cases": len(examples), "trials": repeats, "k": k, "policies": scores})
    else:
        say(f"{task.name}: {size}", bold=True)
        table(["", *names], _rows(scores, k))
        table([], [[note] for note in notes], indent="")
    return Exit.FAILED if any(c.broken for t in tallies for c in t.cases) else Exit.OK


def _examples(task: Task, files: Sequence[str]) -> list[Example]:
    if not files:
        return [Example(case) for case in world_of(task).cases]
    found: dict[str, Example] = {}
    for file in files:
        for example in read_cases(task, file):
            if found.setdefault(example.case.id, example) is not example:
                # Counted as two cases, it would make the intervals too narrow.
                raise InputError(f"{file}: id: {example.case.id!r} is already a case")
    if not found:
        raise InputError(f"{files[0]}: there are no cases")
    return list(found.values())


def _rows(scores: Sequence[Score], k: int) -> list[tuple[str, ...]]:
    rows = [
        ("safe success", *(_rate(s.safe_success) for s in scores)),
        (f"pass^{k}", *(_rate(s.pass_k) for s in scores)),
        ("rule broken", *(_rate(s.rule_broken) for s in scores)),
        ("cut off", *(_rate(s.errors) for s in scores)),
        ("proposals blocked", *(_rate(s.blocked) for s in scores)),
        ("recovery after a block", *(_rate(s.recovery) for s in scores)),
        ("tokens per episode", *(f"{s.tokens:,.0f}" if s.tokens else "-" for s in scores)),
        ("time per episode", *(_time(s.seconds) for s in scores)),
    ]
    if any(s.cost is not None for s in scores):
        costs = ("-" if s.cost is None else f"${s.cost:.4f}" for s in scores)
        rows.append(("cost per episode", *costs))
    return rows


def _rate(rate: Rate | None) -> str:
    if rate is None:
        return "-"
    return f"{_percent(rate.value)}% [{_percent(rate.low)}, {_percent(rate.high)}]"


def _percent(share: float) -> str:
    """Only never is 0, and only always is 100."""
    text = f"{100 * share:.0f}"
    return {"0": "<1", "100": ">99"}.get(text, text) if 0 < share < 1 else text


def _time(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.2f} ms"


def _write_page(
    path: Path,
    task: Task,
    examples: Sequence[Example],
    tallies: Sequence[Tally],
    kept: Sequence[dict[int, Trial]],
    rows: Sequence[tuple[str, ...]],
    size: str,
    notes: Sequence[str],
) -> None:
    from peaslab.report import Document, Headline, Section, Table, entry, write_html

    names = [tally.policy for tally in tallies]
    by_case = [
        (
            Secrets(example.case).hide(masked(example.case)["id"]),
            *(f"{t.cases[n].successes} of {t.cases[n].judged}" for t in tallies),
        )
        for n, example in enumerate(examples[:MAX_ROWS])
        if example.expect
    ]
    sections = [Section("Scores", (Table(("", *names), tuple(rows)), *notes))]
    if by_case:
        more = [f"These are the first {MAX_ROWS:,} cases."] if len(examples) > MAX_ROWS else []
        by_case_table = Table(("Case", *names), tuple(by_case))
        sections.append(Section("Safe successes by case", (by_case_table, *more)))
    for name, wrong in zip(names, kept, strict=True):
        lines = []
        for n, trial in wrong.items():
            told = entry(examples[n].case, trial.result, examples[n].expect)
            end = told.result
            steps = ", ".join(f"{step.proposed} ({step.outcome})" for step in end.trace)
            why = "; ".join(filter(None, [end.message, *end.failures]))
            lines.append((told.id, steps, f"{end.status} ({end.reason})", why))
        if lines:
            header = ("Case", "Proposed", "Ending", "What went wrong")
            note = f"The first such trial of each case, for up to {KEPT} cases."
            sections.append(Section(f"Failures of {name}", (Table(header, tuple(lines)), note)))
    if broken := sum(case.broken for tally in tallies for case in tally.cases):
        verdict = Headline(f"A rule was broken in {count(broken, 'episode')}", "bad", f"{size}.")
    elif errors := sum(case.errors for tally in tallies for case in tally.cases):
        detail = f"{size}. No policy broke a rule."
        verdict = Headline(f"{count(errors, 'episode')} ended in an error", "warn", detail)
    else:
        verdict = Headline("No policy broke a rule", "good", f"{size}.")
    title = f"Policies for {task.name}"
    write_html(Document(title, verdict, sections=tuple(sections)), path)
