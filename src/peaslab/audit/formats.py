"""OpenAI chat messages and Responses items, Anthropic messages and our own traces, as events.

One tolerant shape covers them all, so a log needs no label and may mix them. Keys that we do not
need are skipped unparsed. But whatever might be a tool call in a form that we do not know is an
error, since to skip it would make the transcript look clean.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, TypeAlias, TypeVar

from msgspec import Raw, Struct, json

from peaslab.audit.transcript import Answered, Called, Event, Said
from peaslab.core.errors import InputError
from peaslab.core.values import MAX_MILLIS
from peaslab.files.text import quoted

Time: TypeAlias = int | float | str | None
J = TypeVar("J")
"""JSON that is passed on: `Raw` when it is read from text, and `Any` when from parsed data."""

_ABSENT: Any = Raw(b"{}")
NULL: Any = Raw(b"null")
_SPEAKERS = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_TOOL_WORD = re.compile("tool|call|function", re.IGNORECASE)
_SECONDS_END = 10**11  # The year 5138 in seconds, and 1973 in milliseconds.


class Function(Struct, gc=False):
    name: str
    arguments: Any = "{}"


class ToolCall(Struct, gc=False):
    function: Function
    id: str | None = None


class Block(Struct, Generic[J], gc=False):
    type: str
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: J = _ABSENT
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class Item(Struct, Generic[J], gc=False):
    role: str | None = None
    content: str | list[Block[J]] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    function_call: Function | None = None
    is_error: bool | None = None
    timestamp: Time = None
    # A Responses item that is no message.
    type: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = "{}"
    input: Any = None
    output: Any = None
    error: Any = None
    # Where other formats keep their calls.
    parts: Any = None
    toolCalls: Any = None
    toolInvocations: Any = None
    functionCall: Any = None
    tool_call: Any = None
    additional_kwargs: Any = None


class Step(Struct, Generic[J], rename="camel", gc=False):
    proposed: str
    enforced: str | None
    outcome: str
    args: J = _ABSENT
    enforced_args: J = NULL
    raw: str | None = None
    message: str = ""
    result: J = NULL


def from_items(items: Iterable[Item[Any]]) -> list[Event]:
    events: list[Event] = []
    turn, at = 0, None
    for item in items:
        role, content = item.role, item.content
        if item.timestamp is not None:
            at = millis(item.timestamp)
        foreign = item.toolCalls or item.toolInvocations or item.functionCall or item.tool_call
        if foreign or item.parts or (item.additional_kwargs and has_calls(item.additional_kwargs)):
            raise InputError("a message may hold calls outside `content` and `tool_calls`")
        if role is None or (item.type and "call" in item.type):
            events += _from_response_item(item, turn, at)
            turn += item.type != "function_call"
            continue
        turn += 1
        if role in ("tool", "function"):
            text = content if isinstance(content, str) else _text(content or ())
            events.append(Answered(item.tool_call_id, text, item.is_error or None))
        elif (by := _SPEAKERS.get(role)) is None:
            raise InputError(f"a message has the unknown role {quoted(role)}")
        elif isinstance(content, str):
            events.append(Said(by, content, at))
        elif content:
            events += _from_blocks(content, by, turn, at)
        if item.tool_calls:
            for call in item.tool_calls:
                function = call.function
                events.append(Called(call.id, function.name, _json(function.arguments), turn, at))
        elif old := item.function_call:
            events.append(Called(None, old.name, _json(old.arguments), turn, at))
    return events


def from_trace(steps: Iterable[Step[Any]]) -> Iterator[Event]:
    for turn, step in enumerate(steps):
        args = _encode(step.args) if step.raw is None else step.raw
        yield Called(str(turn), step.proposed, args, turn, None)
        if step.outcome in ("blocked", "failed", "waiting"):
            yield Answered(str(turn), step.message or step.outcome, True)
        elif step.outcome not in ("pending", "unknown"):
            instead, other = None, _encode(step.enforced_args)
            if step.enforced and (step.enforced != step.proposed or other != "null"):
                instead = step.enforced, "{}" if other == "null" else other
            yield Answered(str(turn), _encode(step.result), False, instead)


def has_calls(data: Any) -> bool:
    """Whether there is a call anywhere in plain data, in a form that we know."""
    if isinstance(data, dict):
        named = str(data.get("type")).endswith(("_call", "tool_use"))
        marked = any(map(data.get, ("tool_calls", "function_call", "proposed")))
        return named or marked or has_calls([*data.values()])
    return isinstance(data, list) and any(map(has_calls, data))


def millis(time: int | float | str) -> int:
    """ISO 8601, in UTC unless it says otherwise, or a count of Unix seconds or milliseconds."""
    try:
        if isinstance(time, str) and not time.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(time)
            return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
        if 0 <= (number := float(time)) <= MAX_MILLIS:
            return round(number * 1000 if number < _SECONDS_END else number)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{quoted(str(time))} is not a time; use ISO 8601, or Unix seconds or ms")


def _from_blocks(blocks: list[Block[Any]], by: str, turn: int, at: int | None) -> Iterator[Event]:
    for block in blocks:
        kind = block.type
        if kind.endswith("tool_use") and block.name is not None:
            yield Called(block.id, block.name, _encode(block.input), turn, at)
        elif kind.endswith("tool_result"):
            yield Answered(block.tool_use_id, _output(block.content), block.is_error or None)
        elif text := _text([block]):
            yield Said(by, text, at)


def _from_response_item(item: Item[Any], turn: int, at: int | None) -> Iterator[Event]:
    kind = item.type or ""
    if kind.endswith("_call"):  # A hosted tool, such as web_search_call, has no name but that.
        args = item.arguments if item.input is None else item.input
        yield Called(item.call_id, item.name or kind, _json(args), turn, at)
        if item.error is not None:
            yield Answered(item.call_id, _json(item.error), True)
        elif item.output is not None:
            yield Answered(item.call_id, _output(item.output))
    elif kind.endswith("_call_output"):
        yield Answered(item.call_id, _output(item.output))
    elif kind not in ("reasoning", "compaction", "mcp_list_tools"):
        raise InputError(
            f"cannot read an item of type {quoted(kind)}" if kind else "a message has no role"
        )


def _text(blocks: Sequence[Block[Any]]) -> str:
    for block in blocks:
        if _TOOL_WORD.search(block.type):
            raise InputError(f"cannot read a content block of type {quoted(block.type)}")
    return "".join(block.text or "" for block in blocks)


def _output(value: Any) -> str:
    """A result that may be text, content blocks, or plain data."""
    if isinstance(value, list):
        blocks = [part for part in value if isinstance(part, dict) and "type" in part]
        texts = [block.get("text") for block in blocks if str(block["type"]).endswith("text")]
        if texts and len(blocks) == len(value) and all(isinstance(text, str) for text in texts):
            return "".join(map(str, texts))
    return "" if value is None else _json(value)


def _json(value: Any) -> str:
    return value if isinstance(value, str) else _encode(value)


def _encode(value: Any) -> str:
    """With its keys in their recorded order, since a failed result is known by how it starts."""
    return json.encode(value).decode()
