"""Case files and verification as ordinary pytest tests, which fail in the commands' words."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from peaslab.cli.stories import show_verification
from peaslab.cli.traces import show_result
from peaslab.core.errors import needs
from peaslab.core.task import Task
from peaslab.simulation.agent import ERRORS
from peaslab.simulation.cases import Example, failures, missed, read_cases
from peaslab.simulation.result import Result
from peaslab.simulation.run import Policy, simulate
from peaslab.verification.verdict import Verification, verify

with needs("pytest"):
    import pytest

__all__ = ["Example", "assert_case", "assert_holds", "each_case"]


def each_case(task: Task, file: str | Path, *more: str | Path) -> pytest.MarkDecorator:
    """Runs a test once for each case in the files, as its parameter `case`, under the case's id."""
    examples = [example for path in (file, *more) for example in read_cases(task, str(path))]
    return pytest.mark.parametrize("case", examples, ids=[e.case.id for e in examples])


def assert_case(
    task: Task, case: Example, policy: Policy | None = None, fail_write: bool = False
) -> Result:
    """Simulates the case. It must end as it expects, and break no `always` rule."""
    __tracebackhide__ = True
    result = simulate(task, case.case, policy, case.answer, fail_write)
    wrong = failures(missed(result, case.expect), result.broken_rules)
    if result.reason in ERRORS and not case.expect:  # With an expectation, that is a miss.
        wrong.append(f"the episode ended in a {result.reason}")
    if wrong:
        _fail(lambda: show_result(task, result, wrong, (case.case, result.history, result.worlds)))
    return result


def assert_holds(task: Task, policy: Policy | None = None, **options: Any) -> Verification:
    """Verifies the task, with the options of `verify`. A search that is cut short fails too."""
    __tracebackhide__ = True
    found = verify(task, policy, **options)
    if not found:
        _fail(lambda: show_verification(task, found))
    return found


def _fail(show: Callable[[], None]) -> NoReturn:
    __tracebackhide__ = True
    with redirect_stdout(io.StringIO()) as text:
        show()
    pytest.fail(text.getvalue().rstrip())
