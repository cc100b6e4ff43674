"""Runs the author's tests. A record keeps their names and outcomes; their output would differ."""

import io
import os
import unittest
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from peaslab.core.errors import InputError, needs
from peaslab.evidence.config import CONFIG, Runner
from peaslab.evidence.record import Test
from peaslab.files.code import load_module

SETTINGS = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def run_tests(files: Sequence[str], runner: Runner) -> tuple[tuple[Test, ...], dict[str, str]]:
    """The tests in order of name, and what each failure printed."""
    log = _Log()
    if files:
        (_pytest if runner == "pytest" else _unittest)(files, log)
    found = {name.partition("::")[0] for name in log.outcomes}
    if not log.output and (empty := [file for file in files if file not in found]):
        raise InputError(f"{empty[0]}: {runner} finds no test in it")
    return tuple(Test(*pair) for pair in sorted(log.outcomes.items())), log.output


class _Log:
    """It is also a pytest plugin."""

    def __init__(self) -> None:
        self.outcomes: dict[str, Any] = {}
        self.output: dict[str, str] = {}

    def add(self, name: str, outcome: str, output: str = "") -> None:
        """A test may report several times: set-up, each subtest, tear-down. The worst counts."""
        if outcome == "failed":
            self.outcomes[name], self.output[name] = outcome, output
        elif self.outcomes.get(name, "passed") == "passed":
            self.outcomes[name] = outcome

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.add(report.nodeid, report.outcome, report.longreprtext)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.pytest_runtest_logreport(report)

    def pytest_deselected(self, items: Sequence[Any]) -> None:
        for item in items:
            self.add(item.nodeid, "skipped")


def _pytest(files: Sequence[str], log: _Log) -> None:
    with needs("pytest"):
        import pytest

    # Left alone, pytest would take settings and fixtures from the folders above.
    settings = next((name for name in SETTINGS if Path(name).is_file()), os.devnull)
    options = ["-c", settings, "--rootdir=.", "--confcutdir=.", "--tb=short"]
    options += ["-o", f"cache_dir={os.environ['TMPDIR']}", "--continue-on-collection-errors"]
    with redirect_stdout(io.StringIO()) as text:
        code = pytest.main([*options, *(f"./{file}" for file in files)], [log])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and not log.output:
        raise InputError(f"pytest stopped with exit code {code:d}\n{text.getvalue()}".strip())


def _unittest(files: Sequence[str], log: _Log) -> None:
    for file in files:
        module = load_module(file)
        for name, value in vars(module).items():
            is_case = isinstance(value, type) and issubclass(value, unittest.TestCase)
            is_own = getattr(value, "__module__", None) == module.__name__
            if name.startswith(("test", "Test")) and is_own and not is_case:
                fix = f'say runner = "pytest" in {CONFIG}'
                raise InputError(f"{file}: unittest would pass over {name}; {fix}")

        suite, result = (
            unittest.defaultTestLoader.loadTestsFromModule(module),
            unittest.TestResult(),
        )
        result.buffer = True
        listed = list(_flat(suite))
        suite.run(result)
        surprises = [(test, "It was expected to fail.") for test in result.unexpectedSuccesses]
        for outcome, tests in {
            "passed": [(test, "") for test in listed],
            "skipped": result.skipped + result.expectedFailures,
            "failed": result.errors + result.failures + surprises,
        }.items():
            for test, output in tests:
                for name in _names(test, listed):
                    log.add(f"{file}::{name}", outcome, output)


def _flat(suite: Any) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from _flat(test) if isinstance(test, unittest.TestSuite) else [test]


def _names(test: Any, listed: Sequence[unittest.TestCase]) -> list[str]:
    """A subtest stands for its test, and a fixture such as `setUpClass` for all that it serves."""
    test = getattr(test, "test_case", test)
    tests = [test]
    if not isinstance(test, unittest.TestCase):
        scope = test.id().partition("(")[2].rstrip(")")
        tests = [each for each in listed if each.id().startswith(f"{scope}.")] or [test]
    return ["::".join(each.id().split(".")[-2:]) for each in tests]
