"""The transcripts in a file, one at a time. One that cannot be read does not stop the rest."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any, Generic, TypeAlias

import msgspec
from msgspec import Raw, Struct

from peaslab.audit import formats
from peaslab.audit.formats import NULL, Item, J, Step, Time
from peaslab.audit.transcript import Event, Transcript, Unreadable
from peaslab.core.errors import InputError
from peaslab.core.values import reword
from peaslab.files.json_rows import read_json
from peaslab.files.text import NOT_TEXT, LineError, checked, lines, place_of, read_text

MAX_TRANSCRIPT = 2**28
"""In characters. More than for a case, since a conversation may hold images and documents."""

Row: TypeAlias = Raw | dict[str, Any]
"""A line of JSON Lines, or an object that had to be parsed to find its end."""

_MISREAD = (msgspec.DecodeError, InputError, RecursionError)
_SOURCES = ("items", "trace", "input", "output", "content")


class _Choice(Struct, Generic[J], gc=False):
    message: Item[J]


class _Envelope(Struct, Generic[J], gc=False):
    id: str | int | None = None
    messages: list[Item[J]] | None = None
    choices: list[_Choice[J]] = []
    # Beside `messages`, these names may be the log's own, with any meaning.
    items: J = NULL
    input: J = NULL
    output: J = NULL
    trace: J = NULL
    content: J = NULL
    timestamp: Time = None
    created_at: Time = None
    created: Time = None
    # Or else the row is no transcript, but one item of the file's.
    role: Any = None
    type: Any = None


class _Named(Struct, gc=False):
    id: str | int


def _reader(kind: Any) -> Callable[[Any], Any]:
    """Reads a `kind` from JSON that is still text, or is parsed already."""
    raw, parsed = (kind[Raw], kind[Any]) if getattr(kind, "__parameters__", ()) else (kind, kind)
    decode = msgspec.json.Decoder(raw).decode
    return lambda json: decode(json) if type(json) is Raw else msgspec.convert(json, parsed)


_envelope, _item, _named, _data = map(_reader, (_Envelope, Item, _Named, Any))
_items = _reader(list[Item[J]] | str | None)  # type: ignore[valid-type]
_steps = _reader(list[Step[J]])  # type: ignore[valid-type]


def read_transcripts(
    path: str, fields: Collection[str] = (), progress: Callable[[int], None] | None = None
) -> Iterator[Transcript | Unreadable]:
    """Streams a file, or stdin for "-". `fields` are the transcripts' own keys to keep."""
    file = "<stdin>" if path == "-" else path
    picked = _picker(fields)
    loose: list[Item[Any]] = []
    start = count = 0
    try:
        with closing(read_text(path, progress)) as text:
            for count, (line, row) in enumerate(_rows(path, text), start=1):
                place, unnamed = f"{file}, line {line}", f"{file}:{count}"
                try:
                    found: Transcript | Item[Any] | Unreadable = _read(row, place, unnamed, picked)
                except _MISREAD as error:
                    found = Unreadable(_id_in(row) or unnamed, place, _cause(error, row))
                if isinstance(found, Item):
                    loose.append(found)
                    start = start or line
                elif loose and isinstance(found, Unreadable):  # It may be one of their messages.
                    raise LineError(line, found.error)
                else:
                    yield found
        if loose:
            yield Transcript(file, f"{file}, line {start}", formats.from_items(loose), {}, None)
        elif not count:
            raise InputError("there are no transcripts in it")
    except InputError as error:
        rest = "; the rest of the file was not read" if count else ""
        yield Unreadable(file, place_of(error, file), f"{error}{rest}")


def _read(
    row: Row, place: str, unnamed: str, picked: Callable[[Row], dict[str, Any]]
) -> Transcript | Item[Any]:
    found = _envelope(row)
    given = {key: json for key in _SOURCES if (json := getattr(found, key)) not in (NULL, None)}
    events: list[Event] = []
    items, traced = found.messages, False
    if items is None:
        if "items" in given:
            items = _listed(given, "items")
        elif traced := "trace" in given:
            events, items = list(formats.from_trace(_part(_steps, given, "trace"))), []
        elif found.role or (isinstance(found.type, str) and not {"input", "output"} <= {*given}):
            item: Item[Any] = _item(row)
            return item
        elif "input" in given or "output" in given:
            items = _listed(given, "input") + _listed(given, "output", "assistant")
        else:
            raise InputError("expected `messages`, `items`, `input` and `output`, or `trace`")
    for key, json in given.items():
        if formats.has_calls(_data(json)):
            raise InputError(f"{key}: it has calls apart from the conversation; put them in it")
    events += formats.from_items(items + [choice.message for choice in found.choices])
    if not (events or traced):
        raise InputError("it has no messages")
    times = (found.timestamp, found.created_at, found.created)
    at = next((formats.millis(time) for time in times if time is not None), None)
    return Transcript(
        unnamed if found.id is None else str(found.id), place, events, picked(row), at
    )


def _part(read: Callable[[Any], Any], given: dict[str, Any], key: str) -> Any:
    """Takes it out of `given`."""
    try:
        return read(given.pop(key, None))
    except msgspec.ValidationError as error:
        cause = reword(str(error), _Envelope)
        raise InputError(f"{key}{'' if cause.startswith('[') else ': '}{cause}") from None


def _listed(given: dict[str, Any], key: str, role: str = "user") -> list[Item[Any]]:
    items = _part(_items, given, key)
    return [Item(role, items)] if isinstance(items, str) else items or []


def _picker(fields: Collection[str]) -> Callable[[Row], dict[str, Any]]:
    """Reads these keys of a row, and builds nothing of the rest."""
    keys = {f"field{number}": key for number, key in enumerate(dict.fromkeys(fields))}
    if not keys:
        return lambda row: {}
    try:
        shape = msgspec.defstruct("Fields", [(n, Any, msgspec.UNSET) for n in keys], rename=keys)
    except ValueError:
        raise InputError("a field's name cannot hold quotes or control characters") from None
    read = _reader(shape)
    return lambda row: msgspec.to_builtins(read(row))


def _rows(path: str, text: Iterator[str]) -> Iterator[tuple[int, Row]]:
    """JSON Lines is cut at its line ends, which is fast, and confines a mistake to its line."""
    start, first = _first_line(text)
    text = chain(start, text)
    named = path.lower().endswith((".jsonl", ".ndjson"))
    if not (first != "[" if named else first.startswith("{") and _is_json(first)):
        yield from read_json(checked(text), MAX_TRANSCRIPT)
        return
    for number, line in enumerate(lines(text, MAX_TRANSCRIPT), start=1):
        if line := line.lstrip():
            yield number, Raw(f'{{"messages":{line}}}' if line[0] == "[" else line)


def _first_line(text: Iterator[str]) -> tuple[list[str], str]:
    """The pieces that were read to find it, and the line. Of a list, its start will do."""
    start, size, opening = [], 0, ""
    for piece in text:
        start.append(piece)
        size += len(piece)
        piece = piece if opening else piece.lstrip()
        opening = opening or piece[:1]
        if "\n" in piece or opening == "[" or size > MAX_TRANSCRIPT:
            break
    return start, "".join(start).lstrip().partition("\n")[0].rstrip()


def _is_json(text: str) -> bool:
    with suppress(*_MISREAD):
        return bool(msgspec.json.decode(text, type=Raw))
    return False


def _id_in(row: Row) -> str | None:
    with suppress(*_MISREAD):
        return str(_named(row).id)
    return None


def _cause(error: Exception, row: Row) -> str:
    if isinstance(row, Raw) and b"\0" in bytes(row):
        return NOT_TEXT
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, msgspec.ValidationError):
        return reword(str(error), _Envelope)
    if isinstance(error, msgspec.DecodeError):
        return f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"
    return str(error)
