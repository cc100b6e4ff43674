"""`note.toml`: the change note, in the author's words."""

from pathlib import Path

from msgspec.structs import asdict

from peaslab.core.values import Value
from peaslab.evidence.config import read_toml

NOTE = "note.toml"
NOT_RECORDED = "not recorded"


class Assistance(Value):
    tool: str = NOT_RECORDED
    model: str = NOT_RECORDED
    date: str = NOT_RECORDED
    request: str = NOT_RECORDED
    diff: str = NOT_RECORDED
    rejected: str = NOT_RECORDED
    """The suggestions that were turned down."""
    output: str = NOT_RECORDED
    """What the tests printed."""


class Note(Value):
    authors: tuple[str, ...] = ()
    brief: str = NOT_RECORDED
    decision: str = NOT_RECORDED
    limits: str = NOT_RECORDED
    rollback: str = NOT_RECORDED
    ai: Assistance = Assistance()


def read_note(folder: Path) -> Note:
    """Whatever is missing or blank comes back as not recorded."""
    note = read_toml(folder / NOTE, Note) if (folder / NOTE).exists() else Note()
    authors = tuple(filter(None, map(str.strip, note.authors)))
    return Note(authors, ai=Assistance(**_supplied(note.ai)), **_supplied(note))


def _supplied(value: Value) -> dict[str, str]:
    texts = {name: text for name, text in asdict(value).items() if isinstance(text, str)}
    return {name: text.strip("\n").rstrip() for name, text in texts.items() if text.strip()}
