"""Finds the line and the field of a mistake in a JSON object, which the parser does not tell."""

import re
from json import JSONDecodeError

from peaslab.core.errors import InputError
from peaslab.core.values import JSON_SPACE, MAX_DEPTH, parse_json
from peaslab.files.text import LineError, quoted

_REACH = 2**19
"""Searching is slow, so a mistake further into a row than this is reported without its field."""

_token = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+"?)(\s*:)?|[\[\]{},]|[^\s"\[\]{},:]+')


def locate(error: JSONDecodeError | InputError, text: str, start: int, line: int) -> LineError:
    """The error to show for the object that begins at `start`, on `line`."""
    if not isinstance(error, JSONDecodeError):
        at, field, cause = _walk(text, start, start + _REACH)
        if cause is None:
            return LineError(line, error)
    else:
        at = error.pos
        _, field, earlier = _walk(text, start, at) if at - start < _REACH else (at, "", None)
        if earlier and not earlier.startswith("not valid JSON"):
            return locate(InputError(earlier), text, start, line)
        if found := text[at : at + 30].partition("\n")[0]:
            cause = f"{error.msg.removesuffix(' at')} at {quoted(found)}"
        elif at < len(text):
            cause = "the line ends inside a string"
        else:
            at, cause = len(text.rstrip(JSON_SPACE)), "the file ends inside an object"
        cause = f"not valid JSON: {cause[0].lower()}{cause[1:]}"
    below = text.count("\n", start, at)
    # In JSON Lines, a row that was cut off is noticed only on the line after it.
    origin = f" (the row starts on line {line})" if below else ""
    return LineError(line + below, f"{field}{': ' if field else ''}{cause}{origin}")


def _walk(text: str, start: int, end: int) -> tuple[int, str, str | None]:
    """The place, field and cause of the first mistake, or else the field that `end` is in."""
    path: list[str | int] = []  # For each open bracket, the current key or index.
    keys: list[set[str]] = []
    for token in _token.finditer(text, start):
        if token.start() >= end:
            break
        mark = token[0]
        if mark in ("{", "["):
            if len(path) == MAX_DEPTH:
                return token.start(), _field(path[:1]), f"nested deeper than {MAX_DEPTH} levels"
            path.append("" if mark == "{" else 0)
            keys.append(set())
        elif mark in ("}", "]"):
            path.pop()
            keys.pop()
            if not path:
                break
        elif mark == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else ""
        else:
            try:
                value = parse_json(token[1] or mark)
            except InputError as error:
                return token.start(), _field(path), str(error)
            if token[2]:
                path[-1] = value
                if value in keys[-1]:
                    return token.start(), _field(path), "this key appears twice"
                keys[-1].add(value)
    return end, _field(path), None


def _field(path: list[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step != "")
    field = "".join(steps).removeprefix(".")
    return field if field.isprintable() and len(field) <= 60 else quoted(field)
