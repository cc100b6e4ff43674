"""Build agents that cannot break their task's rules: a policy proposes, the boundary decides."""

from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Meta
from msgspec.structs import replace

from peaslab.core.actions import Action, Call, End, Failed, Keyed, Once, Outcome, Proposal, Read
from peaslab.core.age import Age, Millis, check_age
from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError, TaskError
from peaslab.core.sensitive import Sensitive
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.core.verdicts import Allow, Ask, Deny, Instead, Limit, Stop, Verdict
from peaslab.core.world import Start, World, always, sometimes
from peaslab.files.code import load_task
from peaslab.simulation.result import Result
from peaslab.simulation.run import simulate

# Imported on first use, so that a program pays only for the drivers that it runs.
_LAZY = {
    "Inbox": "live.inbox",
    "LLM": "policies.llm",
    "Sandbox": "policies.sandbox",
    "Reply": "live.result",
    "Runtime": "live.runtime",
    "Session": "live.session",
    "Verification": "verification.verdict",
    "verify": "verification.verdict",
    "replay": "verification.replay",
}

if TYPE_CHECKING:
    from peaslab.live.inbox import Inbox
    from peaslab.live.result import Reply
    from peaslab.live.runtime import Runtime
    from peaslab.live.session import Session
    from peaslab.policies.llm import LLM
    from peaslab.policies.sandbox import Sandbox as Sandbox
    from peaslab.verification.replay import replay
    from peaslab.verification.verdict import Verification, verify
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'peaslab' has no attribute {name!r}")
        return getattr(import_module(f"peaslab.{_LAZY[name]}"), name)


# Sandbox is left out: `from peaslab import *` must work without the sandbox extra.
__all__ = [
    "LLM",
    "Action",
    "Age",
    "Allow",
    "Ask",
    "Call",
    "Deny",
    "End",
    "Failed",
    "Inbox",
    "InputError",
    "Instead",
    "Keyed",
    "Limit",
    "Meta",
    "Millis",
    "Once",
    "Outcome",
    "Proposal",
    "Read",
    "Refusal",
    "Reply",
    "Result",
    "Runtime",
    "Sensitive",
    "Session",
    "Start",
    "Stop",
    "Task",
    "TaskError",
    "Value",
    "Verdict",
    "Verification",
    "World",
    "always",
    "check_age",
    "convert",
    "load_task",
    "replace",
    "replay",
    "simulate",
    "sometimes",
    "verify",
]
