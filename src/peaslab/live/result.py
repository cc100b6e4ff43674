"""What a live episode hands back."""

from typing import Any

from peaslab.core.episode import Refusal
from peaslab.core.trace import Step, result_fields
from peaslab.core.values import Value, plain


class LiveResult(Value):
    id: str
    status: str
    """"waiting" if a person is needed, and "open" if the next proposal is."""
    reason: str
    message: str
    trace: tuple[Step, ...]
    external_actions: int
    """The writes that were handed to a real tool. A resend is the same write."""
    report: Any = None
    ticket: str | None = None
    """While it waits: its name in the inbox."""

    def fields(self) -> dict[str, Any]:
        data = result_fields(self, self.message, self.report)
        return data | {"ticket": self.ticket} if self.ticket else data

    def to_dict(self) -> dict[str, Any]:
        """What `peas live --json` prints."""
        data: dict[str, Any] = plain(self.fields())
        return data


class Reply(Value):
    """What came of one proposal. Without a refusal, it was carried out as proposed."""

    result: Any
    refusal: Refusal | None
    """What to tell the agent: blocked, replaced, failed or waiting, and why."""
    step: Step | None
    """None if the episode could not take the proposal, being over or waiting on another."""
    status: str
    reason: str
    ticket: str | None = None

    @property
    def ok(self) -> bool:
        return self.refusal is None
