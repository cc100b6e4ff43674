"""What passes between a policy and a model, be the model real or recorded."""

from collections.abc import Sequence
from typing import Any, Protocol

from peaslab.core.actions import Proposal
from peaslab.core.episode import Refusal
from peaslab.core.values import Value, readable


class News(Value, omit_defaults=True):
    """All that a model is told of an episode."""

    observation: Any
    refusal: Refusal | None = None

    @property
    def text(self) -> str:
        return readable(self)


class Reply(Value, omit_defaults=True):
    calls: tuple[Proposal, ...] = ()
    """As they came: the names may be unknown, and the arguments are any text."""
    text: str = ""
    tokens: int = 0
    cost: float | None = None


class Chat(Protocol):
    """One episode's conversation."""

    def ask(self, news: Sequence[News], max_tokens: int) -> Reply:
        """`news` has an item for each call of the last reply, or else one. May raise `Halt`."""

    def end(self, known: Any) -> None:
        """As `Player.leave`."""


class Source(Protocol):
    def chat(self, id: str) -> Chat: ...

    def close(self) -> None: ...
