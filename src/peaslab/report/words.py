"""The words and figures that the page and the Markdown share."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from peaslab.core.describe import Description
from peaslab.core.trace import Step
from peaslab.core.values import readable
from peaslab.core.words import count as count  # The templates use it too.
from peaslab.report.document import Document, Ending, Entry, Table
from peaslab.verification.verdict import Violation

_UNUSUAL = re.compile(r"[^\n -~]")


def visible(text: str) -> str:
    """Spells out the characters that could hide or reorder text. Line breaks stay."""
    if text.isprintable():
        return text
    return _UNUSUAL.sub(lambda c: c[0] if c[0].isprintable() else ascii(c[0])[1:-1], text)


def compact(value: Any, braces: bool = False) -> str:
    """Plain data with less punctuation than JSON, as in `paid: 100, order: {id: "A-1"}`."""
    if isinstance(value, dict) and value:
        pairs = ", ".join(
            f"{key if key.isidentifier() else readable(key)}: {compact(item, True)}"
            for key, item in value.items()
        )
        return f"{{{pairs}}}" if braces else pairs
    if isinstance(value, list):
        return f"[{', '.join(compact(item, True) for item in value)}]"
    return str(value) if type(value) is int else readable(value)


def call(name: str, args: Any) -> str:
    """Unlike `phrase`, this cuts nothing short."""
    pairs = ", ".join(f"{key}={compact(value, True)}" for key, value in (args or {}).items())
    return f"{name}({pairs})" if pairs else name


def overruled(step: Step) -> bool:
    return step.enforced != step.proposed or step.enforced_args is not None


def news(observation: Any, before: Any) -> Any:
    """The fields of an observation that differ from the one before, or else all of it."""
    if isinstance(observation, dict) and isinstance(before, dict) and [*before] == [*observation]:
        return {key: v for key, v in observation.items() if repr(v) != repr(before[key])}
    return observation


def ended(ending: Ending) -> str:
    return f"{ending.status} ({ending.reason})"


def finding(violation: Violation) -> str:
    what = "This breaks the rule" if violation.kind == "always" else "No run meets the rule"
    return f"{what} {violation.rule}. {violation.doc}".strip()


def by_interest(episodes: tuple[Entry, ...]) -> list[Entry]:
    return sorted(episodes, key=lambda row: (not row.result.failures, not row.changed))


def peas(task: Description) -> dict[str, list[tuple[str, str, str]]]:
    """Under each heading: names, each with a tag and a note."""
    environment = []
    if world := task.environment:
        environment = [
            *([("world", "", world.doc)] if world.doc else []),
            (count(world.cases, "case"), "", f"Each has {', '.join(world.case)}."),
            *((change.name, "change", change.doc) for change in world.changes),
            *((f"no {fault} fault", "assumed", why) for fault, why in world.assumes.items()),
        ]
    return {
        "Performance": [(rule.name, rule.kind, rule.doc) for rule in task.performance],
        "Environment": environment,
        "Actuators": [
            (f"{a.name}({', '.join(a.args)})" if a.args else a.name, a.effect, a.doc)
            for a in task.actuators
        ],
        "Sensors": [(", ".join(task.sensors), "", "")],
    }


def figures(document: Document) -> list[tuple[str, int]]:
    rows, omitted, shown = document.episodes, document.omitted, {}
    if rows:
        shown["Cases"] = len(rows) + sum(each.count for each in omitted)
        shown["Failed"] = sum(bool(row.result.failures) for row in rows)
        shown["Failed"] += sum(each.count for each in omitted if each.failed)
    if any(row.baseline for row in rows):
        shown["Changed"] = sum(row.changed for row in rows)
    if (found := document.verification) is not None:
        shown |= {"States": found.states, "Transitions": found.transitions}
        shown["Rules"] = len(found.bounds.rules)
    return list(shown.items())


def outcomes(document: Document) -> Table:
    """How many cases passed in each group, and how many ended in each way."""
    rows = document.episodes
    sides: dict[str, Callable[[Entry], Ending | None]] = {"Cases": lambda row: row.result}
    if any(row.baseline for row in rows):
        sides = {"Baseline": lambda row: row.baseline, "Candidate": lambda row: row.result}
    columns: list[tuple[Counter[str], Counter[str], Counter[str]]] = []
    for side in sides.values():
        ran, passed, endings = Counter[str](), Counter[str](), Counter[str]()
        for row in rows:
            if ending := side(row):
                ran[row.group] += 1
                passed[row.group] += not ending.failures
                endings[ended(ending)] += 1
        for each in document.omitted if len(columns) + 1 == len(sides) else ():
            ran[""] += each.count
            passed[""] += 0 if each.failed else each.count
            endings[ended(Ending(each.status, each.reason))] += each.count
        columns.append((ran, passed, endings))
    groups = dict.fromkeys(group for ran, _, _ in columns for group in ran)
    names = sum((endings for _, _, endings in columns), Counter[str]()).most_common()
    return Table(
        ("Outcome", *sides),
        (
            *(
                (
                    f"Passed, {group}" if group else "Passed",
                    *(f"{passed[group]:,} of {ran[group]:,}" for ran, passed, _ in columns),
                )
                for group in groups
            ),
            *((name, *(f"{endings[name]:,}" for *_, endings in columns)) for name, _ in names),
        ),
    )


def omission(document: Document) -> str:
    if not document.omitted:
        return ""
    left = sum(each.count for each in document.omitted)
    failed = sum(each.count for each in document.omitted if each.failed)
    return (
        f"This report keeps {count(len(document.episodes), 'trace')}, failures first. "
        f"It only counts the other {count(left, 'case')}, of which {failed:,} failed."
    )
