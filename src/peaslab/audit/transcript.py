"""A recorded conversation, whatever format it came in."""

from typing import Any, TypeAlias

from peaslab.core.values import Value


class Said(Value):
    by: str
    """"user", "assistant" or "system"."""
    text: str
    at: int | None


class Called(Value):
    id: str | None
    name: str
    args: str
    """JSON text, unless the model got that wrong."""
    turn: int
    """The calls of one turn were made together."""
    at: int | None


class Answered(Value):
    id: str | None
    text: str
    failed: bool | None = None
    """None if the format does not say, so that only the text can."""
    instead: tuple[str, str] | None = None
    """The name and arguments of the call that a guard put in this one's place."""


Event: TypeAlias = Said | Called | Answered


class Transcript(Value):
    id: str
    place: str
    """Its file and line."""
    events: list[Event]
    fields: dict[str, Any]
    """Those of its own fields that were asked for."""
    at: int | None


class Unreadable(Value):
    id: str
    place: str
    error: str
