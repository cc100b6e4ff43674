"""A file or stdin as a stream of text, with every kind of line end read as a newline."""

import codecs
import io
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

from peaslab.core.errors import InputError

CHUNK = 2**16
MAX_ROW = 2**24
"""In characters. Readers hold one row at a time, so this bounds their memory."""
NOT_TEXT = "not readable as text; save the file as UTF-8 (in Excel, CSV UTF-8)"

# No text file has a NUL, so it can mark bad bytes for a reader that knows which line it is on.
codecs.register_error("peaslab-nul", lambda error: ("\0", error.end))


class LineError(InputError):
    """A mistake at a line of a file whose name the caller knows."""

    def __init__(self, line: int, cause: object) -> None:
        super().__init__(str(cause))
        self.line = line


def place_of(error: InputError, file: str | Path) -> str:
    return f"{file}, line {error.line}" if isinstance(error, LineError) else str(file)


def read_text(path: str, progress: Callable[[int], None] | None) -> Generator[str, None, None]:
    """Pieces of text, each as soon as it has arrived."""
    if path == "-" and sys.stdin is None:
        return
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
            yield from decode(_blocks(stream, progress))
    except FileNotFoundError:
        raise InputError("no such file") from None
    except OSError as error:
        cause = "this is a directory, not a file" if Path(path).is_dir() else error.strerror
        raise InputError(cause or str(error)) from None


def read_whole(path: Path) -> str:
    try:
        return "".join(checked(read_text(str(path.absolute()), None)))
    except InputError as error:
        raise InputError(f"{place_of(error, path)}: {error}") from None


def decode(blocks: Iterable[bytes]) -> Iterator[str]:
    """UTF-8, or UTF-16 after its byte order mark. Bytes that are neither become NULs."""
    blocks, start = filter(None, blocks), b""
    while len(start) < 2 and (more := next(blocks, b"")):
        start += more
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    codec = codecs.getincrementaldecoder("utf-16" if wide else "utf-8-sig")("peaslab-nul")
    decoder = io.IncrementalNewlineDecoder(codec, translate=True)
    for block in chain([start], blocks, [b""]):
        if text := decoder.decode(block, final=not block):
            yield text


def checked(text: Iterable[str]) -> Iterator[str]:
    """Ends with an error at the first line that is not text."""
    line = 1
    for piece in text:
        if "\0" in piece:
            if good := piece[: piece.rfind("\n", 0, piece.index("\0")) + 1]:
                yield good
            raise LineError(line + good.count("\n"), NOT_TEXT)
        line += piece.count("\n")
        yield piece


def lines(text: Iterable[str], limit: int) -> Iterator[str]:
    count = size = 0
    unfinished: list[str] = []
    for piece in text:
        start = 0
        while end := piece.find("\n", start) + 1:
            line, start, count = piece[start:end], end, count + 1
            if unfinished:
                line, unfinished, size = "".join([*unfinished, line]), [], 0
            yield line
        unfinished.append(piece[start:])
        size += len(piece) - start
        if size > limit:
            raise LineError(count + 1, too_long(limit))
    if size:
        yield "".join(unfinished)


def too_long(limit: int) -> str:
    return f"this row is longer than the limit of {limit // 2**20} MiB"


def quoted(text: str) -> str:
    """A piece of the file, short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def _blocks(stream: Any, progress: Callable[[int], None] | None) -> Iterator[bytes]:
    done = 0
    while block := stream.read1(CHUNK):
        done += len(block)
        if progress:
            progress(done)
        yield block
