"""Build agents that cannot break their task's rules: a policy proposes, the boundary decides.

These names write a task and check it. `peaslab.live` runs one against real tools.
"""

from typing import TYPE_CHECKING

from msgspec import Meta
from msgspec.structs import replace

from peaslab.core.actions import Action, Call, End, Failed, Keyed, Once, Outcome, Read
from peaslab.core.errors import InputError
from peaslab.core.sensitive import Sensitive
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.core.verdicts import Allow, Ask, Deny, Instead, Limit, Stop, Verdict
from peaslab.core.world import Start, World, always, sometimes
from peaslab.files.code import load_task
from peaslab.simulation.run import simulate

if TYPE_CHECKING:
    from peaslab.verification.verdict import verify
else:

    def __getattr__(name):  # Only a program that verifies waits for the verifier to load.
        if name != "verify":
            raise AttributeError(f"module 'peaslab' has no attribute {name!r}")
        from peaslab.verification.verdict import verify

        return verify


__all__ = [
    "Action",
    "Allow",
    "Ask",
    "Call",
    "Deny",
    "End",
    "Failed",
    "InputError",
    "Instead",
    "Keyed",
    "Limit",
    "Meta",
    "Once",
    "Outcome",
    "Read",
    "Sensitive",
    "Start",
    "Stop",
    "Task",
    "Value",
    "Verdict",
    "World",
    "always",
    "convert",
    "load_task",
    "replace",
    "simulate",
    "sometimes",
    "verify",
]
