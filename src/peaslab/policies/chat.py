"""What passes between a policy and a model, be the model real or recorded."""

import json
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


def unfinished(args: Any) -> str:
    """The arguments of the call in which a reply ran out of tokens, as the broken JSON that they
    were. Providers and frameworks complete it, which would turn an amount of 400 into 4."""
    return args if args and isinstance(args, str) else json.dumps(args or {}, default=repr)[:-1]


class Chat(Protocol):
    """One episode's conversation."""

    def ask(self, news: Sequence[News], max_tokens: int) -> Reply:
        """`news` has an item for each call of the last reply, or else one. May raise `Halt`."""

    def end(self, known: Any) -> None:
        """As `Player.leave`."""


class Source(Protocol):
    def chat(self, id: str) -> Chat: ...

    def close(self) -> None: ...
