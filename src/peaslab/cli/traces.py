"""Episodes, for people to read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from peaslab.cli.terminal import say, table
from peaslab.core.trace import Step, phrase
from peaslab.core.values import plain, to_json
from peaslab.simulation.result import Result

if TYPE_CHECKING:
    from peaslab.live.result import LiveResult


def show_result(result: "Result | LiveResult", wrong: Sequence[str]) -> None:
    say(f"{result.id}: {result.status} ({result.reason})", bold=True, fg="red" if wrong else None)
    show_trace(result.trace)
    if result.message:
        say(f"  {result.message}", fg="yellow")
    for key, value in (plain(result.report) or {}).items():
        say(f"  {key}: {to_json(value).decode()}")
    for failure in wrong:
        say(f"  FAILED {failure}", fg="red")


def show_trace(trace: Sequence[Step]) -> None:
    rows = []
    for step in trace:
        proposed = phrase(step.proposed, step.args)
        same = step.enforced == step.proposed and step.enforced_args is None
        enforced = proposed if same else phrase(step.enforced or "-", step.enforced_args)
        rows.append([str(step.step), proposed, enforced, step.outcome, _why(step)])
    if rows:
        table(
            ["step", "proposed", "enforced", "outcome", "why" if any(r[4] for r in rows) else ""],
            rows,
        )


def _why(step: Step) -> str:
    reason = step.guard_reason or ""
    if step.guard and step.guard != reason:
        reason += f" (guard {step.guard})"
    if step.approved:
        reason += ", approved"
    raw = f"Got: {step.raw[:200]}" if step.raw not in (None, step.proposed) and step.raw else ""
    return ": ".join(
        filter(None, [reason, " ".join(filter(None, [step.error or step.message, raw]))])
    )
