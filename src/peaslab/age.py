"""How old a record is: a building block for guards and sensors."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from peaslab.core.values import MAX_MILLIS, Value

Millis: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_MILLIS)]


class Age(Value):
    status: Literal["fresh", "stale", "future", "unknown"]
    age_ms: int | None


def check_age(recorded_at_ms: int | None, now: int, max_age_ms: int) -> Age:
    """A record is fresh from 0 to `max_age_ms` old, both included."""
    if recorded_at_ms is None:
        return Age("unknown", None)
    age = now - recorded_at_ms
    if 0 <= age <= max_age_ms:
        return Age("fresh", age)
    return Age("future" if age < 0 else "stale", age)
