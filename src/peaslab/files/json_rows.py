"""Objects from JSON text: one after another, as in JSON Lines, or in one list.

Each object is parsed where it lies in a window on the text. If the window ends inside the object,
it grows and the parse is tried again, so layout makes no difference.
"""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.values import JSON_SPACE, scan_json
from peaslab.files.json_errors import locate
from peaslab.files.text import LineError, quoted, too_long

_mark = re.compile(f"[^{JSON_SPACE}]")


def read_json(text: Iterator[str], limit: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object, with the line where it starts. `limit` is the longest, in characters."""
    window = _Window(text, limit)
    if window.peek() != "[":
        while window.peek():
            yield window.row()
        return
    window.at += 1
    if window.peek() != "]":
        yield window.row()
        while window.peek() == ",":
            window.at += 1
            window.peek()
            yield window.row()
    if window.peek() != "]":
        raise window.expected("',' or ']' in the JSON list")
    window.at += 1
    if window.peek():
        raise window.expected("nothing after the JSON list")


class _Window:
    def __init__(self, pieces: Iterator[str], limit: int) -> None:
        self.pieces, self.limit = pieces, limit
        self.text = ""
        self.at = 0
        self.line = 1  # The line of `at`.

    def peek(self) -> str:
        """Moves to the next character that is not blank and returns it, or "" at the end."""
        while (found := _mark.search(self.text, self.at)) is None:
            self._move(len(self.text))
            if not self._grow():
                return ""
        if found.start() > self.at:
            self._move(found.start())
        return found[0]

    def row(self) -> tuple[int, dict[str, Any]]:
        if not self.text.startswith("{", self.at):
            raise self.expected("a JSON object in {braces}")
        line = self.line
        while True:
            try:
                data, end = scan_json(self.text, self.at)
                break
            except JSONDecodeError as error:
                if _cut_short(error):
                    if len(self.text) - self.at > self.limit:
                        raise LineError(line, too_long(self.limit)) from None
                    if self._grow():
                        continue
                raise locate(error, self.text, self.at, line) from None
            except InputError as error:
                raise locate(error, self.text, self.at, line) from None
        if end - self.at > self.limit:
            raise LineError(line, too_long(self.limit))
        self._move(end)
        return line, data

    def expected(self, what: str) -> LineError:
        found = self.text[self.at : self.at + 100].partition("\n")[0]
        got = quoted(found) if found else "the end of the file"
        return LineError(self.line, f"expected {what}, got {got}")

    def _move(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def _grow(self) -> bool:
        """Drops what has been read, and adds more if there is any."""
        kept = self.text[self.at :]
        pieces, size = [kept], len(kept)
        # Growing by a factor keeps the retries linear. But the end of a row's first line is
        # tried at once: in JSON Lines it is the row's end, and the next may be a long time coming.
        first_line = "\n" not in kept
        for piece in self.pieces:
            pieces.append(piece)
            size += len(piece)
            if size > min(8 * len(kept), self.limit) or (first_line and "\n" in piece):
                break
        if size == len(kept):
            return False
        self.text, self.at = "".join(pieces), 0
        return True


def _cut_short(error: JSONDecodeError) -> bool:
    """Whether more text could mend it. No token spans lines, and only strings can be long."""
    if error.msg.startswith("Unterminated string"):
        return True
    return len(error.doc) - error.pos < 16 and "\n" not in error.doc[error.pos :]
