"""From the text of `--policy` to a policy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.values import Value
from peaslab.files.code import load_object
from peaslab.simulation.agent import Agent
from peaslab.simulation.run import Policy, read_policy

MODEL = "llm:"


class Choices(Value, gc=True):
    """How policies are to be run."""

    model: Mapping[str, Any]
    """Keywords for `LLM`."""
    sandbox: Mapping[str, Any] | None = None
    """Keywords for `Sandbox`, if files are to run in one."""


@contextmanager
def open_policy(task: Task, spec: str | None, choices: Choices) -> Iterator[Policy | Agent]:
    """`spec` is `llm:MODEL`, `file.py[:name]`, `module:name`, or None for the task's own."""
    agent: Agent
    if spec and spec.startswith(MODEL):
        from peaslab.policies.llm import LLM

        agent = LLM(task, spec.removeprefix(MODEL), **choices.model)
    elif spec and choices.sandbox is not None:
        from peaslab.policies.sandbox import Sandbox

        path, _, name = (spec, "", "policy") if spec.endswith(".py") else spec.rpartition(":")
        if not path.endswith(".py"):
            raise InputError(f"{spec!r}: a sandboxed policy is one file; give file.py[:name]")
        agent = Sandbox(task, path, name, **choices.sandbox)
    else:
        policy = load_object(spec, "policy") if spec else task.policy
        yield policy if isinstance(policy, Agent) else read_policy(policy).function
        return
    with agent:
        yield agent


def label(spec: str) -> str:
    """`spec` for a report: without a server's address."""
    return spec.partition("@http")[0] if spec.startswith(MODEL) else spec
