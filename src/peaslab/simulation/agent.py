"""Policies that are more than a function: they remember, spend, and keep their own time."""

from typing import Any

from peaslab.core.episode import Refusal
from peaslab.core.values import Value

ERRORS = (
    "policy-error",
    "policy-timeout",
    "task-error",
    "model-error",
    "model-timeout",
    "token-budget",
    "cost-budget",
    "recording-mismatch",
    "sandbox-denied",
    "sandbox-memory",
)
"""The reasons of an episode that was cut off because somebody gave no answer."""


class Halt(BaseException):
    """Raised in a policy to end its episode as escalated. `except Exception` cannot swallow it."""

    def __init__(self, reason: str = "policy-timeout", message: str = "") -> None:
        self.reason, self.message = reason, message


class Usage(Value, omit_defaults=True):
    """What an episode has cost so far."""

    requests: int = 0
    tokens: int = 0
    cost: float | None = None
    """In US dollars, if the model has a known price."""
    unplayed: tuple[str, ...] = ()
    """Calls from a reply with several, whose turn has not come."""


class Player:
    """An agent's policy for one episode."""

    usage = Usage()

    def __call__(self, observation: Any, refusal: Refusal | None) -> Any:
        raise NotImplementedError

    def leave(self, known: Any) -> None:
        """No more turns will come. `known` holds the episode's values, only so that the sensitive
        ones can be kept out of whatever is written."""


class Agent:
    """Stands in for a policy, and gives each episode one of its own. Threads may share it."""

    def join(self, id: str, spent: Usage) -> Player:
        """A live episode that is resumed gets a new player, who is told what has been `spent`."""
        raise NotImplementedError

    def close(self) -> None:
        """Releases whatever its players share."""

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
