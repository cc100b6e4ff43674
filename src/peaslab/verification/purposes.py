"""What each guard is for: the task is verified again without it."""

from collections.abc import Iterator
from typing import Any, Literal

from peaslab.core.errors import TaskError
from peaslab.core.task import Task
from peaslab.core.values import Value
from peaslab.verification.verdict import Verification, Violation, verify


class Purpose(Value):
    guard: str
    finding: Literal["needed", "redundant", "never-fires", "inconclusive"]
    violations: tuple[Violation, ...] = ()
    """What breaks without it."""
    error: str | None = None
    """Or else how the world does, which counts on this guard."""


def purposes(task: Task, whole: Verification, **options: Any) -> Iterator[Purpose]:
    """`whole` is the verification that holds with the guards in place, under the same options."""
    without = whole.bounds.without
    for guard in task.plan.guards:
        # Drawn arguments may wake a guard that the listed ones leave idle.
        if guard.name in whole.idle_guards and not whole.bounds.fuzzed:
            yield Purpose(guard.name, "never-fires")
        elif guard.name not in without:
            options["without"] = (*without, guard.name)
            try:
                found = verify(task, **options)
            except TaskError as error:
                yield Purpose(guard.name, "needed", error=error.problems[0])
                continue
            if found.violations:
                yield Purpose(guard.name, "needed", found.violations)
            else:
                yield Purpose(guard.name, "redundant" if found else "inconclusive")
