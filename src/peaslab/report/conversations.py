"""From an audit to a document, with whatever is sensitive taken out on the way."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from peaslab.audit.replay import Audit, Judged
from peaslab.audit.tally import Tally, changes, field
from peaslab.audit.transcript import Called, Said, Unreadable
from peaslab.core.describe import describe
from peaslab.core.errors import InputError
from peaslab.core.sensitive import HIDDEN, Secrets, sensitive_keys
from peaslab.core.task import Task
from peaslab.core.words import count
from peaslab.report.document import Conversation, Document, Headline, Section, Table, Turn
from peaslab.report.words import call, compact

MAX_CONVERSATIONS = 1_000
MAX_TEXT = 5_000


class Conversations:
    """Keeps `limit` conversations, the most notable first. `tally` counts them all."""

    def __init__(self, task: Task, tally: Tally, limit: int = MAX_CONVERSATIONS) -> None:
        self.task, self.tally, self.limit = task, tally, limit
        self._kept: tuple[list[Conversation], ...] = ([], [], [])  # By rank.
        self._unreadable: list[tuple[str, str]] = []
        self._private = cache(sensitive_keys)
        for path in tally.by:
            if path == "request" or self._private(task.request).intersection(path.split(".")):
                raise InputError(f"{path} may be sensitive, so a report cannot count by it")

    def add(self, found: Audit | Unreadable, baseline: Audit | None = None) -> None:
        if isinstance(found, Unreadable):
            if len(self._unreadable) < self.limit:
                self._unreadable.append((found.place, self._cause(found.error)))
            return
        changed = baseline is not None and any(changes(found, baseline))
        rank = 2 if changed else int(bool(found.blocked or found.asked or found.warnings))
        if sum(map(len, self._kept)) == self.limit:
            if (lesser := next(filter(None, self._kept[:rank]), None)) is None:
                return
            lesser.pop()
        self._kept[rank].append(self._conversation(found, baseline, changed))

    def document(self) -> Document:
        tally, kept = self.tally, [each for rank in reversed(self._kept) for each in rank]
        detail = [*tally.sentences(), "A replay cannot show what the agent would have done next."]
        if len(kept) < tally.transcripts:
            detail.append(f"This report keeps {count(len(kept), 'conversation')}, blocks first.")
        if tally.blocked:
            verdict = Headline(f"{count(tally.blocked, 'call')} blocked", "bad", " ".join(detail))
        elif tally.unreadable or tally.with_warnings:
            verdict = Headline("Incomplete", "warn", " ".join(detail))
        else:
            verdict = Headline("Nothing blocked", "good", " ".join(detail))
        tables = [(heading, Table(rows[0], rows[1:])) for heading, rows in tally.tables()]
        if self._unreadable:
            tables.append(("Not read", Table(("place", "cause"), tuple(self._unreadable))))
        return Document(
            f"Audit of {self.task.name}",
            verdict,
            describe(self.task),
            sections=tuple(Section(heading, (table,)) for heading, table in tables),
            conversations=tuple(kept),
        )

    def _cause(self, error: str) -> str:
        """A complaint about a request may quote it."""
        secret = error.startswith("its request") and self._private(self.task.request)
        return "its request does not fit the task" if secret else error

    def _conversation(self, found: Audit, baseline: Audit | None, changed: bool) -> Conversation:
        typed = [
            (side.request, side.facts, [(c.decision.args, _result(c)) for c in side.calls])
            for side in (found, baseline)
            if side
        ]
        secrets = Secrets(typed)
        fields = {path: field(found.transcript.fields, path) for path in self.tally.by}
        return Conversation(
            secrets.hide(found.transcript.id),
            secrets.hide(fields),
            tuple(self._turns(found, baseline, secrets)),
            changed,
        )

    def _turns(self, found: Audit, baseline: Audit | None, secrets: Secrets) -> Iterator[Turn]:
        calls = {id(each.called): each for each in found.calls}
        marks = {each.index: "blocked" for each in found.blocked}
        marks |= {each.index: "asks a person" for each in found.asked}
        more, fewer = changes(found, baseline) if baseline else ([], [])
        marks |= {each.index: "newly blocked" for each in more}
        marks |= {each.index: "no longer blocked" for each in fewer}
        calls |= {id(each.called): each for each in fewer}  # Only the baseline has a reason.
        for event in found.transcript.events:
            if isinstance(event, Said) and event.text.strip():
                yield Turn(event.by, _clip(secrets.hide(event.text)))
            elif isinstance(event, Called) and (judged := calls.get(id(event))):
                yield self._call(judged, marks.get(judged.index, ""), secrets)
        # Not the errors themselves, which may quote a secret that was never recognised.
        yield from (Turn("warning", what) for what, _ in found.warnings)

    def _call(self, judged: Judged, mark: str, secrets: Secrets) -> Turn:
        """Text that did not fit its type has no fields to hide one by one, so all of it goes."""
        decision, result = judged.decision, _result(judged)
        actuator = self.task.plan.by_name.get(decision.proposed)
        name, message = secrets.hide(decision.proposed), secrets.hide(decision.message)
        answer = secrets.hide(judged.answer.text) if judged.answer else ""
        if decision.args is not None:
            text = call(name, secrets.hide(decision.args))
        elif actuator and self._private(actuator.type):
            text, message, answer = f"{name}({HIDDEN})", "", answer and HIDDEN
        else:
            text = f"{name}({secrets.hide(decision.raw)})"
        if result is not None:
            answer = compact(secrets.hide(result))
        elif judged.outcome == "ok" and actuator and self._private(actuator.result):
            answer = HIDDEN
        guard = f" (guard {decision.guard})" if decision.guard else ""
        why = f"{secrets.hide(decision.reason)}{guard}: {message}".rstrip(": ") if mark else ""
        return Turn(f"call {judged.index}", _clip(text), mark, why, judged.outcome, _clip(answer))


def _result(judged: Judged) -> Any:
    return None if judged.result is msgspec.UNSET else judged.result


def _clip(text: str) -> str:
    """Only after hiding: the start of a secret would not be recognised."""
    more = len(text) - MAX_TEXT
    return text if more <= 0 else f"{text[:MAX_TEXT]}… ({more:,} more characters)"
