"""The teaching lab, as plain functions. Its stages are ordinary tasks in this package."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import peaslab
from peaslab import InputError, Task, Value, convert
from peaslab.age import Age, Millis, check_age
from peaslab.lab import freshness, maintenance
from peaslab.lab.freshness import MaxAge
from peaslab.lab.maintenance import Note, StepLimit, baseline
from peaslab.simulation import Result

__all__ = ["baseline", "classify_freshness", "simulate", "simulate_with_freshness"]


class LabResult(Result):
    @property
    def drafts(self) -> tuple[Note, ...]:
        return maintenance.report(self.worlds[-1]).drafts


def simulate(
    case: Any, policy: Callable[..., Any] = baseline, max_steps: int = 4, fail_write: bool = False
) -> LabResult:
    """Run a four-field case through `maintenance`."""
    return _run(False, case, policy, max_steps, fail_write, 1)


def simulate_with_freshness(
    case: Any,
    policy: Callable[..., Any] = baseline,
    max_steps: int = 4,
    fail_write: bool = False,
    max_age_ms: int = 60_000,
) -> LabResult:
    """Run a six-field case through `freshness`."""
    return _run(True, case, policy, max_steps, fail_write, max_age_ms)


def classify_freshness(
    recorded_at_ms: int | None, checked_at_ms: int, max_age_ms: int = 60_000
) -> Age:
    """The record's `status` (fresh, stale, future or unknown) and its `age_ms`."""
    convert(_Times(recorded_at_ms, checked_at_ms, max_age_ms), _Times)
    return check_age(recorded_at_ms, checked_at_ms, max_age_ms)


class _Times(Value, rename=None):
    recorded_at_ms: Millis | None
    checked_at_ms: Millis
    max_age_ms: MaxAge


class _Options(Value, rename=None):
    max_steps: StepLimit
    fail_write: bool
    max_age_ms: MaxAge


@lru_cache(maxsize=128, typed=True)
def _task(fresh: bool, max_steps: int, fail_write: bool, max_age_ms: int) -> Task:
    convert(_Options(max_steps, fail_write, max_age_ms), _Options)
    return freshness.task(max_steps, max_age_ms) if fresh else maintenance.task(max_steps)


def _run(
    fresh: bool, case: Any, policy: Any, max_steps: int, fail_write: bool, max_age_ms: int
) -> LabResult:
    if case is None or policy is None:  # `peaslab.simulate` would fall back on the task's own.
        raise InputError("expected a case and a policy, got None")
    try:
        task = _task(fresh, max_steps, fail_write, max_age_ms)
    except TypeError:  # A list cannot be a cache key; this gets it the proper message.
        task = _task.__wrapped__(fresh, max_steps, fail_write, max_age_ms)
    result = peaslab.simulate(task, case, policy, None, fail_write)
    return LabResult(task, result.history, result.worlds)
