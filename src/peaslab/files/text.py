"""A file or stdin as a stream of text, with every kind of line end read as a newline."""

import codecs
import io
import json
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import cast

from peaslab.core.errors import InputError

CHUNK = 2**18
MAX_ROW = 2**24
"""In characters. Readers hold one row at a time, so this bounds their memory."""
TOO_LONG = "this row is longer than the limit of 16 MiB"

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class LineError(InputError):
    """A mistake at a line of a file whose name the caller knows."""

    def __init__(self, line: int, cause: object) -> None:
        super().__init__(str(cause))
        self.line = line


def read_text(path: str, progress: Callable[[int], None] | None) -> Generator[str, None, None]:
    """Pieces of text, each as soon as it has arrived."""
    with closing(read_bytes(path, progress)) as blocks:
        yield from decode(blocks)


def read_bytes(path: str, progress: Callable[[int], None] | None) -> Generator[bytes, None, None]:
    try:
        if path != "-":
            with Path(path).open("rb") as stream:
                yield from _blocks(stream, progress)
        elif sys.stdin is not None:
            yield from _blocks(cast(io.BufferedIOBase, sys.stdin.buffer), progress)
    except FileNotFoundError:
        raise InputError("no such file") from None
    except OSError as error:
        cause = "this is a directory, not a file" if Path(path).is_dir() else error.strerror
        raise InputError(cause or str(error)) from None


def quoted(text: str) -> str:
    """A piece of the file, short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def _blocks(stream: io.BufferedIOBase, progress: Callable[[int], None] | None) -> Iterator[bytes]:
    done = 0
    while block := stream.read1(CHUNK):
        done += len(block)
        if progress:
            progress(done)
        yield block


def decode(blocks: Iterator[bytes]) -> Iterator[str]:
    block = b""
    while len(block) < 4 and not block.endswith(b"}\n") and (more := next(blocks, b"")):
        block += more  # Four bytes tell the encoding, but a whole row must not wait for them.
    if block.startswith(_WORKBOOKS):
        raise InputError("this is a workbook or an archive, not text; save it as CSV UTF-8")
    codec = codecs.getincrementaldecoder(json.detect_encoding(block))()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    while True:
        try:
            text = newlines.decode(codec.decode(block, final=not block), final=not block)
        except UnicodeDecodeError as error:
            good = error.object[: error.start].decode(error.encoding, "replace")
            line += newlines.decode(good, final=True).count("\n")
            cause = "not readable as text; save the file as UTF-8 (in Excel, CSV UTF-8)"
            raise LineError(line, cause) from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise LineError(line, "binary data, not text; save the file as UTF-8 JSON or CSV")
        line += text.count("\n")
        if text:
            yield text
        if not block:
            return
        block = next(blocks, b"")
