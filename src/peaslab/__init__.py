"""Build agents that cannot break their task's rules: a policy proposes, the boundary decides."""

from msgspec import Meta
from msgspec.structs import replace

from peaslab.core.actions import Action, Call, End, Failed, Keyed, Once, Outcome, Proposal, Read
from peaslab.core.age import Age, Millis, check_age
from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError, TaskError
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.core.verdicts import Allow, Ask, Deny, Instead, Limit, Stop, Verdict
from peaslab.core.world import Start, World, always, sometimes
from peaslab.files.code import load_task
from peaslab.simulation.result import Result
from peaslab.simulation.run import simulate

__all__ = [
    "Action",
    "Age",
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
    "Millis",
    "Once",
    "Outcome",
    "Proposal",
    "Read",
    "Refusal",
    "Result",
    "Start",
    "Stop",
    "Task",
    "TaskError",
    "Value",
    "Verdict",
    "World",
    "always",
    "check_age",
    "convert",
    "load_task",
    "replace",
    "simulate",
    "sometimes",
]
