"""From results and verdicts to a document, with whatever is sensitive taken out on the way."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from peaslab.core.describe import describe
from peaslab.core.sensitive import HIDDEN, Secrets, masked, private_fields
from peaslab.core.task import Task
from peaslab.core.trace import hide_step
from peaslab.core.values import convert
from peaslab.core.words import count
from peaslab.report.document import Document, Ending, Entry, Headline, Omitted
from peaslab.simulation.cases import missed
from peaslab.simulation.models import start, world_of
from peaslab.simulation.result import Result
from peaslab.simulation.run import Policy
from peaslab.verification.arguments import Arguments
from peaslab.verification.counterexample import replay
from peaslab.verification.graph import state_graph, typed_args
from peaslab.verification.moves import Event
from peaslab.verification.purposes import Purpose
from peaslab.verification.story import hide_scenes
from peaslab.verification.verdict import Verification, Violation

MAX_EPISODES = 10_000


def entry(
    case: Any,
    result: Result,
    expect: Mapping[str, Any] | None = None,
    baseline: Result | None = None,
    group: str = "",
) -> Entry:
    """One case, as a mapping or a typed value, and how it went."""
    case, expect = convert(case, result.task.plan.case), expect or {}
    runs = [result, baseline] if baseline else [result]
    reports = [run.report for run in runs]
    secrets = Secrets(case, reports, [(run.history, run.worlds) for run in runs])
    # What is expected of a sensitive field is as secret as what it holds.
    private = frozenset().union(*(private_fields(run.task.plan.report) for run in runs))

    def ending(run: Result, report: Any) -> Ending:
        misses = [
            f"{key}: not as expected" if key in private else secrets.hide(miss)
            for miss in missed(run, expect)
            for key in [miss.partition(":")[0]]
        ]
        return Ending(
            secrets.hide(run.status),
            secrets.hide(run.reason),
            tuple(hide_step(run.task.plan, step, secrets) for step in run.trace),
            secrets.hide(run.message),
            secrets.hide(report),
            tuple(misses),
            run.broken_rules,
        )

    return Entry(
        secrets.hide(masked(case)["id"]),
        ending(result, reports[0]),
        secrets.hide(case),
        {key: HIDDEN if key in private else secrets.hide(expect[key]) for key in expect},
        ending(baseline, reports[1]) if baseline else None,
        group,
    )


class Batch:
    """Counts any number of episodes, and keeps `limit` of them: failures before all others."""

    def __init__(self, task: Task, limit: int = MAX_EPISODES) -> None:
        self.task, self.limit = task, limit
        self.total = self.failed = self.errored = self.expecting = 0
        self._kept: tuple[list[tuple[int, Entry]], ...] = ([], [], [])  # By rank.
        self._omitted: Counter[tuple[str, str, bool]] = Counter()

    def add(
        self,
        case: Any,
        result: Result,
        expect: Mapping[str, Any] | None = None,
        errored: bool = False,
    ) -> None:
        """`errored` is for a policy or task that raised or hung. Those are kept next."""
        failed = bool(missed(result, expect or {}) or result.broken_rules)
        rank = 2 if failed else int(errored)
        self.total += 1
        self.failed += failed
        self.errored += errored
        self.expecting += bool(expect)
        if self.total > self.limit:
            lesser = next(filter(None, self._kept[:rank]), None)
            if lesser is None:
                self._omit(case, result, failed)
                return
            _, dropped = lesser.pop()
            self._omitted[dropped.result.status, dropped.result.reason, False] += 1
        self._kept[rank].append((self.total, entry(case, result, expect)))

    def document(self) -> Document:
        cases = count(self.total, "case")
        if self.failed:
            verdict = Headline(
                f"{self.failed:,} of {cases} failed",
                "bad",
                "A case fails if it misses an expectation or breaks a rule.",
            )
        elif self.errored:
            verdict = Headline(
                f"{self.errored:,} of {cases} ended in an error",
                "warn",
                "The policy or the task gave no answer. No expectation or rule was broken.",
            )
        elif self.expecting:
            others = self.total - self.expecting
            detail = f" {count(others, 'case')} had no expectation." if others else ""
            verdict = Headline(
                f"{cases} ran, and none failed",
                "good",
                f"Every expectation was met, and no rule was broken.{detail}",
            )
        else:
            detail = "No rule was broken. No case says what it expects."
            verdict = Headline(f"{cases} ran", "plain", detail)
        return Document(
            f"Simulation of {self.task.name}",
            verdict,
            describe(self.task),
            tuple(kept for _, kept in sorted(pair for rank in self._kept for pair in rank)),
            tuple(Omitted(*ending, number) for ending, number in self._omitted.items()),
        )

    def _omit(self, case: Any, result: Result, failed: bool) -> None:
        ending = result.status, result.reason, failed
        if ending not in self._omitted:  # Looking for secrets costs more than the episode did.
            secrets = Secrets(convert(case, self.task.plan.case), result.history, result.worlds)
            ending = secrets.hide(result.status), secrets.hide(result.reason), failed
        self._omitted[ending] += 1


def verified(
    task: Task, found: Verification, purposes: Sequence[Purpose] = (), policy: Policy | None = None
) -> Document:
    """The report of a verification. `policy` is the one that was verified, if any."""
    hidden = hide_verification(task, found)
    return Document(
        f"Verification of {task.name}",
        _headline(hidden, purposes),
        describe(task),
        verification=hidden,
        purposes=hide_purposes(task, purposes),
        graph=state_graph(task, found, policy),
    )


def hide_verification(task: Task, found: Verification) -> Verification:
    """A copy for other people. Where it hides anything, its counterexamples no longer replay."""
    secrets = Secrets(_given(task), [_played(task, each) for each in found.violations])
    tried = tuple(_hide_arguments(task, told, secrets) for told in found.bounds.arguments)
    if user := found.bounds.user:
        user = replace(user, messages=tuple(secrets.hide(user.messages)))
    return replace(
        found,
        bounds=replace(found.bounds, arguments=tried, user=user),
        violations=tuple(_hide_violation(task, each, secrets) for each in found.violations),
        warnings=tuple(secrets.hide(found.warnings)),
    )


def hide_purposes(task: Task, purposes: Iterable[Purpose]) -> tuple[Purpose, ...]:
    given = _given(task)

    def hide(violation: Violation) -> Violation:
        return _hide_violation(task, violation, Secrets(given, _played(task, violation)))

    return tuple(replace(each, violations=tuple(map(hide, each.violations))) for each in purposes)


def _headline(found: Verification, purposes: Sequence[Purpose]) -> Headline:
    if found.verdict == "inconclusive":
        return Headline("Inconclusive", "warn", f"Nothing is proven: {found.why}.")
    if found.violations:
        rules = " and ".join(violation.rule for violation in found.violations)
        steps = found.violations[0].steps
        what = f"A run of {count(len(steps), 'step')} breaks"
        what = what if found.violations[0].kind == "always" else "No run meets"
        without = ", ".join(found.bounds.without)
        return Headline("Violated", "bad", f"{what} {rules}{without and f', without {without}'}.")
    who = "any policy" if found.bounds.policy == "any" else f"the policy {found.bounds.policy}"
    detail = f"No run of {who} breaks a rule, within the bounds below."
    if unknown := [each.guard for each in purposes if each.finding == "inconclusive"]:
        detail += f" The search without {' or '.join(unknown)} was inconclusive."
    return Headline("Holds", "warn" if unknown else "good", detail)


def _given(task: Task) -> list[Any]:
    world = world_of(task)
    return [world.cases, world.samples, [start(task, world, case) for case in world.cases]]


def _played(task: Task, violation: Violation) -> list[Any]:
    results = replay(task, violation.counterexample).results if violation.counterexample else ()
    return [(result.history, result.worlds) for result in results]


def _private_arguments(task: Task, action: str) -> frozenset[str]:
    actuator = task.plan.by_name.get(action)
    return private_fields(actuator.type if actuator else None)


def _hide_arguments(task: Task, told: Arguments, secrets: Secrets) -> Arguments:
    private = _private_arguments(task, told.action)
    values = {
        key: (HIDDEN,) if key in private else tuple(secrets.hide(tried))
        for key, tried in told.values.items()
    }
    return replace(told, values=values)


def _hide_violation(task: Task, violation: Violation, secrets: Secrets) -> Violation:
    def event(told: Event) -> Event:
        unread = HIDDEN if _private_arguments(task, told.name) else told.args
        args = told.args and (typed_args(task, told) or unread)
        return replace(told, name=secrets.hide(told.name), args=secrets.hide(args))

    stored = violation.counterexample
    if stored is None:
        return violation
    cases = [convert(case, task.plan.case) for case in stored.cases]
    return replace(
        violation,
        steps=hide_scenes(violation.steps, secrets),
        counterexample=replace(
            stored,
            settings=secrets.hide(stored.settings),
            cases=tuple(secrets.hide(cases)),
            events=tuple(map(event, stored.events)),
        ),
    )
