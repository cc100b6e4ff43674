"""What a report says. It survives a trip through JSON, and every string in it is only text.

The renderers hide nothing. `build.py` takes sensitive values out while their types are known.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from peaslab.core.describe import Description
from peaslab.core.trace import Step
from peaslab.core.values import Value
from peaslab.simulation.cases import failures
from peaslab.verification.graph import Graph
from peaslab.verification.purposes import Purpose
from peaslab.verification.verdict import Verification

Tone: TypeAlias = Literal["good", "bad", "warn", "plain"]


class Headline(Value):
    text: str
    tone: Tone
    detail: str = ""


class Ending(Value, omit_defaults=True):
    """How one episode went."""

    status: str
    reason: str
    trace: tuple[Step, ...] = ()
    message: str = ""
    report: Any = None
    misses: tuple[str, ...] = ()
    """Each expectation that it did not meet."""
    broken_rules: tuple[str, ...] = ()

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(failures(self.misses, self.broken_rules))


class Entry(Value, omit_defaults=True):
    """A row of the case table."""

    id: str
    result: Ending
    case: Any = None
    expect: Mapping[str, Any] = {}
    baseline: Ending | None = None
    group: str = ""
    """Such as "held out". Each group is counted apart."""

    @property
    def changed(self) -> bool:
        old, new = self.baseline, self.result
        return old is not None and any(
            getattr(old, name) != getattr(new, name)
            for name in ("status", "reason", "report", "broken_rules")
        )


class Omitted(Value):
    """Episodes that ran and ended alike, and are counted but not listed."""

    status: str
    reason: str
    failed: bool
    count: int


class Turn(Value, omit_defaults=True):
    """A message, or with an `outcome` a call."""

    by: str
    text: str
    mark: str = ""
    why: str = ""
    outcome: str = ""
    result: str = ""

    @property
    def blocked(self) -> bool:
        return self.mark in ("blocked", "newly blocked")


class Conversation(Value):
    id: str
    fields: Mapping[str, Any]
    turns: tuple[Turn, ...]
    changed: bool
    """Whether the baseline blocks other calls."""

    @property
    def blocks(self) -> int:
        return sum(turn.blocked for turn in self.turns)

    @property
    def keywords(self) -> str:
        calls = [
            (t.text.partition("(")[0], t.why.partition(":")[0]) for t in self.turns if t.outcome
        ]
        words = [self.id, *map(str, self.fields.values()), *(word for c in calls for word in c)]
        return " ".join(dict.fromkeys(words))


class Code(Value, tag="code"):
    text: str


class Table(Value, tag="table"):
    header: tuple[str, ...]
    """Without one, the first cell names each row."""
    rows: tuple[tuple[str, ...], ...]


class Section(Value, tag="section"):
    heading: str
    blocks: tuple["str | Code | Table | Section", ...]
    """A string is a paragraph."""


class Document(Value, omit_defaults=True):
    title: str
    verdict: Headline
    description: Description | None = None
    episodes: tuple[Entry, ...] = ()
    omitted: tuple[Omitted, ...] = ()
    verification: Verification | None = None
    purposes: tuple[Purpose, ...] = ()
    graph: Graph | None = None
    sections: tuple[Section, ...] = ()
    conversations: tuple[Conversation, ...] = ()
