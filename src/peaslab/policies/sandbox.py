"""Runs somebody else's policy in Monty: a Python subset, in other processes, with no way out.

This process never parses or imports the file. Data goes in, and a name and JSON text come out.
"""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from peaslab.core.actions import Proposal
from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError, needs
from peaslab.core.task import Task
from peaslab.core.values import Value, plain
from peaslab.simulation.agent import Agent, Halt, Player, Usage
from peaslab.simulation.timeout import DEFAULT_SECONDS

with needs("sandbox"):
    import pydantic_monty as monty

MEMORY_MIB = 64
MAX_SOURCE_BYTES = 1 << 20
MAX_PRINTED_CHARS = 10_000

Records: TypeAlias = dict[tuple[str, tuple[str, ...]], type[msgspec.Struct]]
"""The types that have gone in as named tuples, by name and fields, so that they can come back."""

_PACK = """
def _peas_pack(answer):
    import json
    if isinstance(answer, str):
        return answer
    if isinstance(answer, tuple) and hasattr(answer, "name") and hasattr(answer, "args"):
        return answer.name, answer.args if isinstance(answer.args, str) else json.dumps(answer.args)
    return "invalid", repr(answer)[:1000]
"""


class Sandbox(Agent):
    """The function `name` in the file at `path`, in a new interpreter for each episode.

    `timeout` is in seconds for each proposal. `echo` gets the start of what an episode prints.
    """

    def __init__(
        self,
        task: Task,
        path: str | os.PathLike[str],
        name: str = "policy",
        *,
        timeout: float = DEFAULT_SECONDS,
        memory_mib: int = MEMORY_MIB,
        echo: Callable[[str], None] | None = None,
    ) -> None:
        if not (timeout > 0 and memory_mib > 0 and name.isidentifier()):
            raise InputError("a sandbox needs a function's name, and limits above 0")
        self.file, self.source, self.name = Path(path).name, _read(Path(path)), name
        self.timeout, self.memory_mib, self.echo = timeout, memory_mib, echo
        self.records: Records = {}
        self._modules = _modules(task, self.records)
        self._stack = ExitStack()
        try:
            # Each episode keeps a worker, so the drivers' concurrency is the real cap.
            pool = monty.Monty(max_processes=4096, request_timeout=2 * timeout + 5)
            self._pool = self._stack.enter_context(pool)
            with self.checkout() as session:
                session.feed_run(_PACK)
        except (OSError, RuntimeError, monty.MontyError) as error:
            self.close()
            raise InputError(f"the sandbox cannot start, so {path} was not run: {error}") from None

    def join(self, id: str, spent: Usage) -> Player:
        return _Guest(self)

    def close(self) -> None:
        self._stack.close()

    def checkout(self) -> monty.MontySession:
        return self._pool.checkout(
            script_name=self.file,
            limits={
                "max_feed_duration_secs": self.timeout,
                "max_total_sleep_secs": self.timeout,  # Sleep stops the other clock.
                "max_memory": self.memory_mib << 20,
                "max_suspensions": 100_000,
            },
            os_policy={"sleep_system_max": float("inf")},
            external_modules=self._modules,
        )


class _Guest(Player):
    def __init__(self, box: Sandbox) -> None:
        self._box, self._stack, self._printed = box, ExitStack(), ""
        self._session: monty.MontySession | None = None

    def __call__(self, observation: Any, refusal: Refusal | None) -> Any:
        box = self._box
        inputs = _inward({"_peas_seen": observation, "_peas_refusal": refusal}, box.records)
        try:
            if self._session is None:
                self._session = self._stack.enter_context(box.checkout())
                # So that `if __name__ == "__main__":` is skipped, as on import.
                first = {"__name__": Path(box.file).stem}
                self._session.feed_run(box.source, inputs=first, print_callback=self._print)
                self._session.feed_run(_PACK)
            answer = self._ask(self._session, inputs)
        except monty.MontyError as error:
            raise self._halt(error) from None
        match answer:  # The guest can replace `_peas_pack`, so this too is only its word.
            case str():
                return answer
            case (str(name), str(args)):
                return Proposal(name, args)
        return Proposal("invalid", "neither a name nor a Proposal")

    def leave(self, known: Any) -> None:
        self._stack.close()
        if self._printed and self._box.echo:
            self._box.echo(self._printed)

    def _ask(self, session: monty.MontySession, inputs: dict[str, Any]) -> Any:
        """Monty has no `inspect`, so only offering a refusal shows whether the policy takes one."""
        call = partial(session.feed_run, inputs=inputs, print_callback=self._print)
        try:
            return call(f"_peas_pack({self._box.name}(_peas_seen, refusal=_peas_refusal))")
        except monty.MontyRuntimeError as error:
            if not str(error).endswith("unexpected keyword argument 'refusal'"):
                raise
        return call(f"_peas_pack({self._box.name}(_peas_seen))")

    def _print(self, stream: str, text: str) -> None:
        self._printed += text[: MAX_PRINTED_CHARS - len(self._printed)]

    def _halt(self, error: monty.MontyError) -> Halt:
        box, cause = self._box, error.exception()
        frames = error.traceback() if hasattr(error, "traceback") else []
        lines = [frame.line for frame in frames if frame.filename == "<python-input-0>"]
        place = f" ({box.file}, line {lines[-1]})" if lines else ""
        if isinstance(cause, TimeoutError) or getattr(error, "timed_out", False):
            return Halt("policy-timeout", f"no answer within {box.timeout:g} s{place}")
        if isinstance(cause, MemoryError):
            return Halt("sandbox-memory", f"it needs more than {box.memory_mib} MiB{place}")
        text = f"{type(cause).__name__}: {str(cause)[:1000]}{place}"
        denied = isinstance(cause, PermissionError) or "not supported in this environment" in text
        return Halt("sandbox-denied" if denied else "policy-error", text)


def _read(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{path}: a sandboxed policy is at most {MAX_SOURCE_BYTES:,} bytes")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: expected UTF-8 text") from None


def _inward(value: Any, records: Records) -> Any:
    """A copy that has the same attributes, and no methods."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, msgspec.Struct):
        kind = type(value)
        records[kind.__name__, kind.__struct_fields__] = kind
        fields = _inward(msgspec.structs.astuple(value), records)
        return monty.MontyNamedTuple(kind.__name__, kind.__struct_fields__, fields)
    if isinstance(value, Mapping):
        return {_inward(key, records): _inward(item, records) for key, item in value.items()}
    if type(value) in (tuple, list, frozenset, set):
        return type(value)(_inward(item, records) for item in value)
    return _inward(value.value, records) if isinstance(value, Enum) else plain(value)


def _outward(value: Any, records: Records) -> Any:
    """Arguments as plain data, be they sets, dates or parts of an observation."""
    if isinstance(value, monty.MontyNamedTuple):
        kind = records.get((value._type_name, value._fields))
        value = _construct(kind, dict, *value) if kind else tuple(value)
    if isinstance(value, dict):
        return {_outward(key, records): _outward(item, records) for key, item in value.items()}
    if isinstance(value, tuple | list | frozenset | set):
        return [_outward(item, records) for item in value]
    return msgspec.to_builtins(value)


def _modules(task: Task, records: Records) -> dict[str, monty.ExternalModule]:
    """Stand-ins for peaslab and the task's modules, so that one file runs inside and outside.

    They hold the names of the task's types and nothing else. Calling one only packs its arguments.
    """
    names: dict[type, str] = {actuator.type: name for name, actuator in task.plan.by_name.items()}
    propose = partial(_proposal, records)
    tree: dict[str, Any] = {
        "peaslab": {"Action": None, "policies": {"Proposal": propose, "Refusal": None}}
    }
    kinds = (*names, task.plan.facts, task.plan.sensor.returns)
    homes = dict.fromkeys(k.__module__ for k in kinds if isinstance(k, type) and k is not Any)
    for module in filter(None, map(sys.modules.get, homes)):
        branch = tree
        for part in module.__name__.split("."):
            branch = branch.setdefault(part, {})
        for name, found in vars(module).items():
            if isinstance(found, type) and issubclass(found, Value):
                pack = partial(propose, names[found]) if found in names else dict
                branch.setdefault(name, partial(_construct, found, pack))

    def module_of(branch: dict[str, Any]) -> monty.ExternalModule:
        return monty.ExternalModule(
            {key: module_of(item) if type(item) is dict else item for key, item in branch.items()}
        )

    return {name: module_of(branch) for name, branch in tree.items()}


def _proposal(records: Records, /, name: Any, args: Any = "{}") -> Any:
    return monty.MontyNamedTuple("Proposal", ("name", "args"), (name, _outward(args, records)))


def _construct(
    kind: type[msgspec.Struct], pack: Callable[[Any], Any], /, *args: Any, **named: Any
) -> Any:
    fields, config = kind.__struct_fields__, kind.__struct_config__
    if len(args) > len(fields) or named.keys() & fields[: len(args)]:
        raise TypeError(f"{kind.__name__}() got too many arguments")
    keys = dict(zip(fields, kind.__struct_encode_fields__, strict=True))
    data = dict(zip(keys.values(), args, strict=False))
    data |= {keys.get(name, name): value for name, value in named.items()}
    return pack(data | {config.tag_field: config.tag} if config.tag_field else data)
