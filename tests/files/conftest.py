import io
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from peaslab.files.rows import read_rows


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Saves text or bytes under a name and reads its rows."""
    monkeypatch.chdir(tmp_path)

    def read(name, content, *args, **options):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(name, *args, **options))

    return read


@pytest.fixture(scope="session")
def piped():
    """The rows of a stdin that delivers the given blocks, or bytes a few at a time."""

    def piped(blocks, *args, size=1, **options):
        if isinstance(blocks, bytes):
            stream = io.BytesIO(blocks)
            blocks = iter(lambda: stream.read(size), b"")
        buffer = SimpleNamespace(read1=lambda _: next(blocks, b""))
        with patch.object(sys, "stdin", SimpleNamespace(buffer=buffer)):
            yield from read_rows("-", *args, **options)

    return piped
