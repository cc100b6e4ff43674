"""What a guard may answer. Anything else blocks."""

from typing import TypeAlias

from peaslab.core.actions import Action, Read
from peaslab.core.values import Value


class Allow(Value):
    """This guard has no objection."""


class Deny(Value):
    """Do nothing and let the episode go on. `message` tells the agent what is missing."""

    reason: str
    message: str = ""


class Instead(Value):
    """Do `action` in place of the proposal. It faces its own guards."""

    action: Action
    reason: str


class Stop(Value):
    """End the episode."""

    status: str
    reason: str
    message: str = ""


class Ask(Value):
    """Wait for a person, unless another guard blocks.

    A yes covers this exact action, once, within `expires_ms` of the question. After it the
    boundary performs `recheck`, so that the guards, which run again, see what changed meanwhile.
    """

    reason: str
    message: str = ""
    recheck: Read | None = None
    expires_ms: int = 24 * 60 * 60 * 1000


class Limit(Value, kw_only=True):
    """Allow if `amount` more keeps the total for `key`, over all episodes, within `cap`.

    The amount is reserved before the tool is called, and given back only when the tool is known
    not to have acted. Each guard has its own totals. With `window_ms`, older amounts drop out.
    """

    key: str
    cap: int
    amount: int = 1
    window_ms: int | None = None


Verdict: TypeAlias = Allow | Deny | Instead | Stop | Ask | Limit
