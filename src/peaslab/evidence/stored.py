"""The record that is kept in a review's folder, and how a new run differs from it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from peaslab.core.errors import InputError
from peaslab.core.values import Value, parse_json, plain, readable
from peaslab.evidence.record import RECORD, Record, Update, content
from peaslab.files.text import checked, decode


class Stored(Value):
    """It stays plain data, so that an edited record, or one of another version, still compares."""

    text: bytes
    data: dict[str, Any]

    @property
    def record(self) -> Record | None:
        """None if it is no record of this version."""
        with suppress(msgspec.ValidationError):
            return msgspec.convert(self.data, Record)
        return None

    @property
    def updates(self) -> tuple[Update, ...]:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(self.data.get("updates"), tuple[Update, ...])
        return ()

    def differences(self, record: Record) -> list[str]:
        """Empty only if the bytes are the same."""
        if record.encode() == self.text:
            return []
        found = list(_differences("", self.data, plain(record)))
        if others := [line for line in found if not line.startswith("seal:")]:
            return others
        if found:
            return ["seal: the record was edited by hand, in its updates or in the seal itself"]
        return ["the values are the same, but their order or layout is not"]


def read_stored(folder: Path) -> Stored | None:
    path = folder / RECORD
    if not path.exists():
        return None
    try:
        data = parse_json("".join(checked(decode([text := content(path)]))))
        if not isinstance(data, dict):
            raise InputError("expected a JSON object")
    except InputError as error:
        raise InputError(f"{path}: {error}; restore it, or delete it and use --update") from None
    return Stored(text, data)


def store(folder: Path, record: Record) -> None:
    """All at once: no run can make the history in `updates` again."""
    new = folder / f"{RECORD}.new"
    try:
        new.write_bytes(record.encode())
        new.replace(folder / RECORD)
    finally:
        new.unlink(missing_ok=True)


def _differences(place: str, old: Any, new: Any) -> Iterator[str]:
    if type(old) is type(new) and isinstance(old, dict | list):
        old, new = _parts(old), _parts(new)
        for part in old | new:
            inner = (place + part).removeprefix(".")
            if part not in new:
                yield f"{inner}: removed{_glimpse(old[part])}"
            elif part not in old:
                yield f"{inner}: added{_glimpse(new[part])}"
            else:
                yield from _differences(inner, old[part], new[part])
    elif type(old) is not type(new) or old != new:  # To Python, true equals 1.
        yield f"{place}: recorded {readable(old)}, now {readable(new)}"


def _parts(box: dict[str, Any] | list[Any]) -> dict[str, Any]:
    """Items go by their ids if they have them, so that one new case does not shift all the rest."""
    if isinstance(box, dict):
        return {f".{key}" if key.isidentifier() else f"[{key}]": item for key, item in box.items()}
    named = {f"[{item['id']}]": item for item in box if isinstance(item, dict) and "id" in item}
    return named if len(named) == len(box) else {f"[{n}]": item for n, item in enumerate(box)}


def _glimpse(value: Any) -> str:
    return "" if isinstance(value, dict | list) else f" {readable(value)}"
