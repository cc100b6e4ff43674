"""Streams objects from JSON: one, a list of them, or one after another as in JSON Lines."""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.values import scan_json
from peaslab.files.text import MAX_ROW, TOO_LONG, RowError

_SPACE = re.compile(r"[ \t\n]*")


def json_rows(pieces: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    stream = _Stream(pieces)
    while first := stream.peek():
        if first != "[":
            yield stream.line, stream.object()
            continue
        stream.at += 1
        while (mark := stream.peek()) != "]" or first == ",":
            if not mark:
                raise RowError(stream.line, "not valid JSON: the list is never closed")
            if first not in "[,":
                raise RowError(stream.line, "not valid JSON: expected ',' or ']'")
            yield stream.line, stream.object()
            first = "," if stream.peek() == "," else "}"
            stream.at += first == ","
        stream.at += 1


class _Stream:
    def __init__(self, pieces: Iterator[str]) -> None:
        self.pieces, self.text, self.at, self.line = pieces, "", 0, 1

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            start = self.at
            self.at = _SPACE.match(self.text, start).end()  # type: ignore[union-attr]
            self.line += self.text.count("\n", start, self.at)
            if self.at < len(self.text):
                return self.text[self.at]
            self.text, self.at = next(self.pieces, ""), 0
            if not self.text:
                return ""

    def object(self) -> dict[str, Any]:
        if self.text[self.at] != "{":
            found = self.text[self.at : self.at + 20].partition("\n")[0]
            raise RowError(self.line, f"expected a JSON object, got {found!r}")
        while True:
            try:
                data, end = scan_json(self.text, self.at)
                break
            except JSONDecodeError as error:
                if not self.more(error):
                    line = self.line + self.text.count("\n", self.at, error.pos)
                    where = "" if line == self.line else f" (the object starts on line {self.line})"
                    raise RowError(line, f"not valid JSON: {error.msg}{where}") from None
            except InputError as error:
                raise RowError(self.line, str(error)) from None
        if end - self.at > MAX_ROW:
            raise RowError(self.line, TOO_LONG)
        self.line += self.text.count("\n", self.at, end)
        self.at = end
        return data  # type: ignore[no-any-return]

    def more(self, error: JSONDecodeError) -> bool:
        """Reads on, if the error may only mean that the text stops here. It doubles what it has,
        so that a long object is parsed a bounded number of times over."""
        if len(self.text) - error.pos > len("-Infinity") and "Unterminated" not in error.msg:
            return False
        held = [self.text[self.at :]]
        if (wanted := len(held[0])) > MAX_ROW:
            raise RowError(self.line, TOO_LONG)
        for piece in self.pieces:
            held.append(piece)
            wanted -= len(piece)
            if wanted <= 0:
                break
        if held[1:]:
            self.text, self.at = "".join(held), 0
        return bool(held[1:])
