"""A task's actions as tools, in the terms that models and agent frameworks use."""

from inspect import cleandoc
from typing import Any

import msgspec

from peaslab.core.plan import Effect
from peaslab.core.task import Task
from peaslab.core.values import Value


class ToolSchema(Value):
    name: str
    description: str
    """The whole docstring of the action's class."""
    effect: Effect
    input_schema: dict[str, Any]
    """A JSON Schema of type "object". What it refers to is in its own `$defs`."""


def tool_schemas(task: Task) -> tuple[ToolSchema, ...]:
    return tuple(
        ToolSchema(a.name, cleandoc(a.type.__doc__ or ""), a.effect, _input_schema(a.type))
        for a in task.plan.by_name.values()
    )


def _input_schema(kind: type) -> dict[str, Any]:
    # msgspec makes the root a reference, which most providers refuse.
    (root,), definitions = msgspec.json.schema_components([kind])
    name = root["$ref"].rpartition("/")[2]
    schema = {k: v for k, v in definitions[name].items() if k not in ("title", "description")}
    if msgspec.json.encode(root["$ref"]) not in msgspec.json.encode(definitions):
        del definitions[name]  # It does not contain itself.
    return schema | {"$defs": definitions} if definitions else schema
