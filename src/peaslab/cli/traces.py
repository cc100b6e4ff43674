"""Episodes, for people to read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from peaslab.cli.terminal import say, table
from peaslab.core.sensitive import Secrets, private_fields
from peaslab.core.task import Task
from peaslab.core.trace import Step, hide_step, phrase
from peaslab.core.values import to_json
from peaslab.simulation.result import Result

if TYPE_CHECKING:
    from peaslab.live.result import LiveResult


def show_result(
    task: Task, result: "Result | LiveResult", wrong: Sequence[str], known: Any
) -> None:
    """`known` holds the episode's typed values, so that the sensitive ones can be hidden."""
    secrets = Secrets(known, result.trace, result.report)
    hide, private = secrets.hide, private_fields(task.plan.report)
    title = f"{result.id}: {result.status} ({result.reason})"
    say(hide(title), bold=True, fg="red" if wrong else None)
    show_trace([hide_step(task.plan, step, secrets) for step in result.trace])
    if result.message:
        say(f"  {hide(result.message)}", fg="yellow")
    for key, value in (hide(result.report) or {}).items():
        say(f"  {key}: {to_json(value).decode()}")
    for failure in wrong:
        key = failure.partition(":")[0]
        say(f"  FAILED {f'{key}: not as expected' if key in private else hide(failure)}", fg="red")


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
