"""A file or stdin as text, in pieces of bounded size."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from peaslab.core.errors import InputError

MAX_ROW = 16 << 20
"""Characters in one row."""
PIECE = 1 << 16

TOO_LONG = f"this row is longer than the limit of {MAX_ROW >> 20} MiB"

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class RowError(Exception):
    """Its arguments are a line number and a cause."""


@contextmanager
def pieces(path: str, progress: Callable[[int], None] | None) -> Iterator[Iterator[str]]:
    """Each piece is a line, or part of a long one."""
    if path != "-" and not Path(path).exists():
        raise InputError(f"{path}: no such file")
    if Path(path).is_dir():
        raise InputError(f"{path}: this is a folder; name the files in it")
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as raw:
        encoding = json.detect_encoding(raw.peek(4)[:4])
        # Bad bytes are kept for now, so that they can be reported with their line.
        with io.TextIOWrapper(raw, encoding, "surrogateescape") as text:
            yield _pieces(text, raw.tell if progress and raw.seekable() else None, progress)


def _pieces(
    text: io.TextIOWrapper, tell: Callable[[], int] | None, progress: Callable[[int], None] | None
) -> Iterator[str]:
    line, unreported = 1, 0
    try:
        while piece := text.readline(PIECE):
            if ("\0" in piece or not piece.isascii()) and _NOT_TEXT.search(piece):
                raise UnicodeError
            yield piece
            line += piece[-1] == "\n"
            unreported += len(piece)
            if unreported > PIECE and tell and progress:
                progress(tell())
                unreported = 0
    except UnicodeError:
        raise RowError(line, "this is not UTF-8 text; save it as CSV UTF-8, or as JSON") from None
