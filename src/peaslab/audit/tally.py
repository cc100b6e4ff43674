"""What an audit found: a line of JSON for each transcript, and counts over any number of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from peaslab.audit.replay import Audit, Judged
from peaslab.audit.transcript import Unreadable
from peaslab.core.plan import Plan
from peaslab.core.values import readable
from peaslab.core.words import count

MAX_GROUPS = 100
"""In one table. Further values are counted together, so that memory does not grow."""
OTHERS = "(others)"

Rows: TypeAlias = tuple[tuple[str, ...], ...]


def line(found: Audit | Unreadable, baseline: Audit | None, by: Sequence[str]) -> dict[str, Any]:
    if isinstance(found, Unreadable):  # With no `blocked`, so that nobody takes it for clean.
        return {"id": found.id, "error": f"{found.place}: {found.error}"}
    data = {"id": found.transcript.id, "calls": len(found.calls), **_verdicts(found)}
    if by:
        data["fields"] = {path: field(found.transcript.fields, path) for path in by}
    if baseline:
        data["baseline"] = _verdicts(baseline)
    return data


def field(fields: Any, path: str) -> Any:
    for key in path.split("."):
        fields = fields.get(key) if isinstance(fields, dict) else None
    return fields


def changes(found: Audit, baseline: Audit) -> tuple[list[Judged], list[Judged]]:
    """The calls that only the task blocks, and those that only its baseline does."""
    new, old = ({call.index for call in side.blocked} for side in (found, baseline))
    return (
        [call for call in found.blocked if call.index not in old],
        [call for call in baseline.blocked if call.index not in new],
    )


def is_write(plan: Plan, call: Judged) -> bool:
    actuator = plan.by_name.get(call.decision.proposed)
    return actuator is not None and actuator.effect in ("keyed", "once")


class Tally:
    def __init__(self, plan: Plan, by: Sequence[str] = ()) -> None:
        self.plan, self.by = plan, by
        self.transcripts = self.calls = self.blocked = self.asked = 0
        self.with_blocks = self.with_warnings = self.unreadable = 0
        self.newly_blocked = self.newly_allowed = 0
        self.compared = False
        self._reasons: dict[Any, Counter[str]] = {}
        self._groups: dict[str, dict[Any, Counter[str]]] = {path: {} for path in by}

    def add(self, found: Audit | Unreadable, baseline: Audit | None = None) -> None:
        if isinstance(found, Unreadable):
            self.unreadable += 1
            return
        self.transcripts += 1
        self.calls += len(found.calls)
        self.blocked += len(found.blocked)
        self.asked += len(found.asked)
        self.with_blocks += bool(found.blocked)
        self.with_warnings += bool(found.warnings)
        stopped = False
        for call in found.blocked:
            acted = call.outcome == "ok" and is_write(self.plan, call)
            counts = self._reason(call)
            counts["calls"] += 1
            counts["acted"] += acted
            stopped |= acted
        if baseline:
            self.compared = True
            more, fewer = changes(found, baseline)
            self.newly_blocked += len(more)
            self.newly_allowed += len(fewer)
            for call in baseline.blocked:
                self._reason(call)["baseline"] += 1
        for path, groups in self._groups.items():
            value = field(found.transcript.fields, path)
            name = "(none)" if value is None else value if type(value) is str else readable(value)
            counts = _group(groups, (name[:200],), (OTHERS,))
            counts.update(all=1, blocked=bool(found.blocked), acted=stopped)

    def tables(self) -> Iterator[tuple[str, Rows]]:
        """Each has a heading, and its header as the first row."""
        if self._reasons:
            columns = {"calls": "blocked calls", "acted": "accepted writes"}
            columns |= {"baseline": "baseline blocks"} if self.compared else {}
            ranked = sorted(self._reasons.items(), key=lambda pair: (-pair[1]["calls"], pair[0]))
            yield "By guard", _table(("guard", "reason"), columns, ranked)
        columns = {"all": "transcripts", "blocked": "with a block", "acted": "on an accepted write"}
        for path, groups in self._groups.items():
            yield f"By {path}", _table((path,), columns, sorted(groups.items()))

    def sentences(self) -> Iterator[str]:
        yield (
            f"{self.blocked:,} of {count(self.calls, 'call')} would have been blocked, "
            f"in {self.with_blocks:,} of {count(self.transcripts, 'transcript')}."
        )
        if self.compared:
            yield (
                f"Against the baseline, {self.newly_blocked:,} newly blocked "
                f"and {self.newly_allowed:,} no longer blocked."
            )
        if self.asked:
            yield f"{count(self.asked, 'call')} would have waited for a person."
        if self.with_warnings:
            yield f"{count(self.with_warnings, 'transcript')} could be followed only in part."
        if self.unreadable:
            yield f"{self.unreadable:,} more could not be read."

    def _reason(self, call: Judged) -> Counter[str]:
        key = call.decision.guard or "(boundary)", call.decision.reason or ""
        return _group(self._reasons, key, (key[0], OTHERS))


def _verdicts(found: Audit) -> dict[str, Any]:
    data: dict[str, Any] = {"blocked": [*map(_verdict, found.blocked)]}
    if found.asked:
        data["asked"] = [*map(_verdict, found.asked)]
    if found.warnings:
        data["warnings"] = [": ".join(warning) for warning in found.warnings]
    return data


def _verdict(call: Judged) -> dict[str, Any]:
    decision = call.decision
    return {
        "call": call.index,
        "action": decision.proposed,
        "guard": decision.guard,
        "reason": decision.reason,
        "message": decision.message,
        "outcome": call.outcome,
    }


def _group(groups: dict[Any, Counter[str]], key: Any, spare: Any) -> Counter[str]:
    if key not in groups:
        key = key if len(groups) < MAX_GROUPS else spare
        groups.setdefault(key, Counter())
    return groups[key]


def _table(
    names: tuple[str, ...], columns: Mapping[str, str], groups: list[tuple[Any, Counter[str]]]
) -> Rows:
    rows = ((*key, *(f"{counts[column]:,}" for column in columns)) for key, counts in groups)
    return ((*names, *columns.values()), *rows)
