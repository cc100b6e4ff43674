"""The transcripts in a file, one at a time. One that cannot be read does not stop the rest."""

from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw, Struct

from peaslab.audit import formats
from peaslab.audit.formats import Item, Step, Time
from peaslab.audit.transcript import Transcript, Unreadable
from peaslab.core.errors import InputError
from peaslab.core.values import reword, to_json
from peaslab.files.json_rows import read_json
from peaslab.files.text import MAX_ROW, TOO_LONG, LineError, decode, read_bytes

Row: TypeAlias = tuple[int, bytes]
"""A line number, and the JSON that starts there."""

_MISREAD = (msgspec.DecodeError, InputError, RecursionError, UnicodeError)


class _Choice(Struct, gc=False):
    message: Item


class _Envelope(Struct, gc=False):
    id: str | int | None = None
    messages: list[Item] | None = None
    items: list[Item] | None = None
    input: Raw = Raw()
    output: Raw = Raw()
    choices: list[_Choice] = []
    trace: list[Step] | None = None
    timestamp: Time = None
    created_at: Time = None
    created: Time = None
    # Or else the row is no transcript, but one item of the file's.
    role: Any = None
    type: Any = None


_envelope = msgspec.json.Decoder(_Envelope).decode
_item = msgspec.json.Decoder(Item).decode
_items = msgspec.json.Decoder(list[Item] | str | None).decode


def read_transcripts(
    path: str, fields: Collection[str] = (), progress: Callable[[int], None] | None = None
) -> Iterator[Transcript | Unreadable]:
    """Streams a file, or stdin for "-". `fields` are the transcripts' own keys to keep."""
    file = "<stdin>" if path == "-" else path
    pick = _picker(fields)
    loose: list[Item] = []
    start = count = 0
    try:
        with closing(read_bytes(path, progress)) as blocks:
            for count, (line, row) in enumerate(_rows(path, blocks), start=1):
                place, unnamed = f"{file}, line {line}", f"{file}:{count}"
                try:
                    found: Transcript | Item | Unreadable = _read(row, place, unnamed, pick)
                except _MISREAD as error:
                    found = Unreadable(_id_in(row) or unnamed, place, _cause(error))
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
        place = f"{file}, line {error.line}" if isinstance(error, LineError) else file
        rest = "; the rest of the file was not read" if count or loose else ""
        yield Unreadable(file, place, f"{error}{rest}")


def _read(
    row: bytes, place: str, unnamed: str, pick: Callable[[bytes], dict[str, Any]]
) -> Transcript | Item:
    if row.startswith(b"["):
        row = b'{"messages":%b}' % row
    found = _envelope(row)
    items = found.messages if found.items is None else found.items
    if items is not None:
        events = formats.from_items(items + [choice.message for choice in found.choices])
    elif found.trace is not None:
        events = list(formats.from_trace(found.trace))
    elif found.role or (isinstance(found.type, str) and not (found.input and found.output)):
        return _item(row)
    elif found.input or found.output:
        events = formats.from_items(_listed(found.input) + _listed(found.output, "assistant"))
    else:
        raise InputError("expected `messages`, `items`, `input` and `output`, or `trace`")
    if not events and found.trace is None:
        raise InputError("it has no messages")
    time = found.timestamp if found.timestamp is not None else found.created_at or found.created
    id = unnamed if found.id is None else str(found.id)
    return Transcript(id, place, events, pick(row), None if time is None else formats.millis(time))


def _listed(json: bytes | Raw, role: str = "user") -> list[Item]:
    items = _items(json) if json else None
    return [Item(role, items)] if isinstance(items, str) else items or []


def _picker(fields: Collection[str]) -> Callable[[bytes], dict[str, Any]]:
    """Reads these keys of a row, and builds nothing of the rest."""
    keys = {f"field{number}": key for number, key in enumerate(dict.fromkeys(fields))}
    if not keys:
        return lambda row: {}
    try:
        shape = msgspec.defstruct("Fields", [(n, Any, msgspec.UNSET) for n in keys], rename=keys)
    except ValueError:
        raise InputError("a field's name cannot hold quotes or control characters") from None
    decoder = msgspec.json.Decoder(shape)
    return lambda row: msgspec.to_builtins(decoder.decode(row))


def _rows(path: str, blocks: Iterator[bytes]) -> Iterator[Row]:
    """JSON Lines is cut at its line ends, which is fast, and confines a mistake to its line."""
    start = b""
    for block in blocks:
        start = (start + block).removeprefix(BOM_UTF8)
        if b"\n" in start.lstrip() or start.lstrip()[:1] == b"[" or len(start) > MAX_ROW:
            break
    blocks = chain(filter(None, [start]), blocks)
    first = start.lstrip().partition(b"\n")[0]
    named = path.lower().endswith((".jsonl", ".ndjson")) and b"\0" not in start[:4]  # Not UTF-16.
    if named or (first.startswith(b"{") and _is_json(first)):
        return _lines(blocks)
    return ((line, to_json(data)) for line, data in read_json(decode(blocks)))


def _lines(blocks: Iterable[bytes]) -> Iterator[Row]:
    number, rest = 0, b""
    for block in chain(blocks, [b"\n"]):
        start = 0
        while end := block.find(b"\n", start) + 1:
            line = rest + block[start:end]
            number, rest, start = number + 1, b"", end
            if not line.isspace():
                yield number, line.lstrip()
        rest += block[start:]
        if len(rest) > MAX_ROW:
            raise LineError(number + 1, TOO_LONG)


def _is_json(text: bytes) -> bool:
    with suppress(*_MISREAD):
        return bool(msgspec.json.decode(text, type=Raw))
    return False


def _id_in(row: bytes) -> str | None:
    with suppress(*_MISREAD, KeyError):
        id = msgspec.json.decode(msgspec.json.decode(row, type=dict[str, Raw])["id"])
        return str(id) if isinstance(id, str | int) else None
    return None


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "not readable as text; save the file as UTF-8"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, msgspec.ValidationError):
        return reword(str(error), _Envelope)
    if isinstance(error, msgspec.DecodeError):
        return f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"
    return str(error)
