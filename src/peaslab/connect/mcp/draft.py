"""Writes the source of a task from another server's list of tools.

All of that list is untrusted. Its text enters the source only as string literals, or cut down to
ASCII identifiers. What a tool says about itself allows nothing.
"""

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from mcp import types

from peaslab.core.values import Value

MAX_DEPTH = 6
WIDTH = 80

HEADER = '''\
"""Drafted from an MCP server's tools. The server wrote the descriptions, and the model reads them.

Every `Unreviewed` action is denied. For each, do one of these:

- If it changes nothing, make it a `Read`.
- If it writes, make it a `Once`, and add a guard for it to `guards`.
- Delete it. The agent then neither sees it nor can call it.
"""
'''
UNREVIEWED = '''\
class Unreviewed(Once):
    """Nobody has yet said what this does, or when it may."""


def not_reviewed(facts: Value, action: Unreviewed) -> Verdict:
    """Remove this guard with the last `Unreviewed` action."""
    return Deny("not-reviewed", "This tool has not been allowed.")
'''
_OR_NONE = " | None"
_NULL = "  # Null is refused. To forward it, make this a required `| None`."
_SCALARS = {"string": "str", "integer": "int", "number": "int | float", "boolean": "bool"}
_FROM_TYPING = ("Annotated", "Any", "Literal")
_FROM_PEASLAB = ("Deny", "Meta", "Once", "Read", "Task", "Value", "Verdict")
_CLASSES = (*_FROM_TYPING, *_FROM_PEASLAB, "Unreviewed", "Allow", "Ask", "Keyed", "Limit", "Stop")
# What a class's body uses, and the attributes that mean something on an action.
_FIELDS = {"str", "int", "float", "bool", "tuple", "msgspec", "mro"}
_FIELDS |= {"ends", "action_name", "shows_result", "did_not_act"}


def draft(name: str, tools: Sequence[types.Tool], trust_read_only: bool = False) -> str:
    source = _Source()
    actions = [source.action(t, trust_read_only) for t in {t.name: t for t in tools}.values()]
    denies = "Unreviewed" in source.used
    listed = "".join(f"        {action},\n" for action in actions)
    task = f"task = Task(\n    name={_literal(name)},\n    actions=[\n{listed}    ],\n"
    task += "    guards=[not_reviewed],\n)\n" if denies else ")\n"
    used = source.used | {"Task"} | ({"Deny", "Once", "Value", "Verdict"} if denies else set())
    imports = [
        _import("typing", _FROM_TYPING, used),
        "import msgspec\n" if "msgspec" in used else "",
        _import("peaslab", _FROM_PEASLAB, used),
    ]
    head = "\n".join([HEADER, *filter(None, imports)])
    return "\n\n".join([head, *[UNREVIEWED] * denies, *source.classes, task])


class _Source:
    def __init__(self) -> None:
        self.classes: list[str] = []
        self.used: set[str] = set()
        self._names = dict.fromkeys(_CLASSES, 1)

    def action(self, tool: types.Tool, trust_read_only: bool) -> str:
        claims = bool(tool.annotations and tool.annotations.read_only_hint)
        base = "Read" if claims and trust_read_only else "Unreviewed"
        head = [*_docstring(tool.description or ""), f"action_name = {_literal(tool.name)}"]
        note = "  # The server says that it only reads." if claims else ""
        return self._record(tool.name, base, tool.input_schema, 0, head, note)

    def _record(
        self,
        title: str,
        base: str,
        schema: Mapping[str, Any],
        depth: int,
        head: Sequence[str] = (),
        note: str = "",
    ) -> str:
        name = _fresh("".join(map(str.capitalize, _words(title, "tool"))), self._names)
        required = {key for key in _get(schema, "required", list) if type(key) is str}
        taken, lines, options = dict.fromkeys(_FIELDS, 1), list(head), ""
        properties = _get(schema, "properties", dict)
        for key in sorted(properties, key=lambda key: key not in required):
            if re.search(r'["\\\x00-\x1f]', key):  # No field can be given such a name.
                lines.append(f"# Left out: the argument {_literal(key)}.")
                continue
            own, why = properties[key], ""
            kind = self._type(f"{name}_{key}", own, depth + 1)
            if key not in required and kind != "Any":
                # None is never forwarded, so it must not stand for a null that means something.
                if kind.endswith(_OR_NONE) and own.get("default", ...) is not None:
                    kind, options, why = kind.removesuffix(_OR_NONE), ", omit_defaults=True", _NULL
                else:
                    kind = _optional(kind)
            lines.append(self._field(key, kind, own, key in required, taken) + why)
        if not head and all(line.startswith("#") for line in lines):
            lines.append("pass")
        self.used.add(base)
        body = "".join(f"    {line}\n" if line else "\n" for line in lines)
        self.classes.append(f"class {name}({base}{options}):{note}\n{body}")
        return name

    def _field(
        self, key: str, kind: str, schema: Any, required: bool, taken: dict[str, int]
    ) -> str:
        name = "_".join(_words(key, "arg"))
        name = _fresh(f"arg_{name}" if name.startswith("on_") else name, taken)
        if description := _get(schema, "description", str):
            self.used |= {"Annotated", "Meta"}
            kind = f"Annotated[{kind}, Meta(description={_literal(description)})]"
        if _json_name(name) == key:
            return f"{name}: {kind}{'' if required else ' = None'}"
        self.used.add("msgspec")
        default = "" if required else "default=None, "
        return f"{name}: {kind} = msgspec.field({default}name={_literal(key)})"

    def _type(self, title: str, schema: Any, depth: int) -> str:
        """`Any` for what has no plain counterpart. The server still checks those arguments."""
        kind, choices = _get(schema, "type", str), _get(schema, "enum", list)
        options = _get(schema, "anyOf", list) or [{"type": t} for t in _get(schema, "type", list)]
        if depth > MAX_DEPTH:
            kind, options = "", []
        if len(options) == 2 and options.count({"type": "null"}) == 1:
            options = [option for option in options if option != {"type": "null"}]
            return _optional(self._type(title, options[0], depth + 1))
        if choices and all(type(choice) is str for choice in choices):
            self.used.add("Literal")
            return f"Literal[{', '.join(map(_literal, choices))}]"
        if kind in _SCALARS:
            return _SCALARS[kind]
        if kind == "array":
            return f"tuple[{self._type(title, schema.get('items'), depth + 1)}, ...]"
        if kind == "object" and _get(schema, "properties", dict):
            return self._record(title, "Value", schema, depth)
        self.used.add("Any")
        return "Any"


def _get(schema: Any, key: str, kind: type) -> Any:
    """A keyword's value, or an empty one if it is missing or of another kind."""
    value = schema.get(key) if isinstance(schema, dict) else None
    return value if isinstance(value, kind) else kind()


def _words(text: str, prefix: str) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", text)]
    return words if words and not words[0][0].isdigit() else [prefix, *words]


def _optional(kind: str) -> str:
    return kind if kind == "Any" else kind.removesuffix(_OR_NONE) + _OR_NONE


def _fresh(name: str, taken: dict[str, int]) -> str:
    """`taken` has each name so far, with the last number that was put after it."""
    found = name
    while found in taken or keyword.iskeyword(found):
        taken[name] = taken.get(name, 1) + 1
        found = f"{name}{taken[name]}"
    taken[found] = 1
    return found


def _json_name(field: str) -> str:
    return msgspec.defstruct("Probe", [field], bases=(Value,)).__struct_encode_fields__[0]


def _literal(text: str) -> str:
    """`repr` escapes whatever is invisible, so a reviewer sees all that the model will."""
    literal = repr(text)
    return literal if "'" in text or '"' in text else f'"{literal[1:-1]}"'


def _docstring(text: str) -> list[str]:
    if not text:
        return []
    pieces = re.findall(rf".{{1,{WIDTH}}}(?:\s|\Z)|.{{{WIDTH}}}", text, re.S)
    if len(pieces) > 1:
        return ["(", *(f"    {_literal(piece)}" for piece in pieces), ")", ""]
    return [
        f'"""{text}"""' if _literal(text) == f'"{text}"' and '"' not in text else repr(text),
        "",
    ]


def _import(module: str, names: Sequence[str], used: set[str]) -> str:
    wanted = [name for name in names if name in used]
    return f"from {module} import {', '.join(wanted)}\n" if wanted else ""
