"""Sensitive values in a review: where they came from, and how they are kept out of its record."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import replace

from peaslab.core.sensitive import HIDDEN, Secrets, Sensitive, masked
from peaslab.core.values import Value, plain
from peaslab.files.text import decode

T = TypeVar("T")


class Survey:
    """The values in marked fields, of any length, each with the first place that held it."""

    def __init__(self) -> None:
        self.places: dict[str, str] = {}
        self._keys: set[str] = set()

    def add(self, place: str, *values: Any) -> None:
        hidden = masked(values)
        if keys := set(_hidden_keys(hidden)):
            self._keys |= keys
            short_too = Counter(_leaves(plain(values))) - Counter(_leaves(hidden))
            for text in sorted({*short_too, *Secrets(values).values} - {""}):
                self.places.setdefault(text, place)

    def add_literals(self, files: Sequence[str]) -> None:
        """Such as `card="..."` in a test, which the review itself never handles."""
        names = self._keys | {re.sub("(?=[A-Z])", "_", key).lower() for key in self._keys}
        field = "|".join(map(re.escape, sorted(names)))
        literal = re.compile(rf"""\b(?:{field})(?:["']\s*:|\s*=)\s*(["'])(.+?)\1""")
        for place, line in _lines(files if names else ()):
            for _, text in literal.findall(line):
                self.places.setdefault(text, place)

    def exposed(self, files: Sequence[str], made_up: Sequence[str]) -> tuple[str, ...]:
        """Where there are values that the author has not declared to be made up."""
        real = {
            text: place
            for text, place in self.places.items()
            if not any(fnmatchcase(text, pattern) for pattern in made_up)
        }
        secrets = _secrets(real)
        lines = [place for place, line in _lines(files if real else ()) if secrets.found_in(line)]
        # A short or computed value is on no line that a search could find.
        known = {*lines, *(place.rpartition(", line ")[0] for place in lines)}
        return (*lines, *dict.fromkeys(place for place in real.values() if place not in known))


class Hider:
    """Takes `values`, and the folder's own path, out of anything that is on its way to a record."""

    def __init__(self, values: Collection[str], folder: Path) -> None:
        self._secrets, self._folder = _secrets(values), str(folder.resolve())
        self._text = cache(self._hide_text)

    def __call__(self, value: T) -> T:
        hidden: T = self._hide(value)
        return hidden

    def _hide(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, msgspec.Struct):
            inside = {name: self._hide(getattr(value, name)) for name in _free(type(value))}
            return replace(value, **inside)
        if isinstance(value, dict):
            return {self._hide(key): self._hide(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return type(value)(map(self._hide, value))
        return self._secrets.hide(value)

    def _hide_text(self, text: str) -> str:
        if len(Path(self._folder).parts) > 1:
            text = re.sub(rf"(?<![\w.]){re.escape(self._folder)}(?![\w-])", ".", text)
        return HIDDEN.join(map(self._secrets.hide, text.split(HIDDEN)))


class _Known(Value):
    values: Sensitive[tuple[str, ...]]


def _secrets(values: Collection[str]) -> Secrets:
    return Secrets(_Known(tuple(values)))


@cache
def _free(kind: type[msgspec.Struct]) -> list[str]:
    """The fields that could hold a copy. A count or a word of ours would match only by chance."""
    return [field.name for field in msgspec.structs.fields(kind) if not _is_fixed(field.type)]


def _is_fixed(kind: Any) -> bool:
    if get_origin(kind) is Literal or kind in (int, bool, type(None), ...):
        return True
    inside = get_args(kind)[:1] if get_origin(kind) is Annotated else get_args(kind)
    return bool(inside) and all(map(_is_fixed, inside))


def _hidden_keys(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        yield from (key for key, item in data.items() if item == HIDDEN)
        data = [*data.values()]
    for item in data if isinstance(data, list) else ():
        yield from _hidden_keys(item)


def _leaves(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _leaves(item)
    elif data is not None:
        yield str(data).lower() if isinstance(data, bool) else str(data)


def _lines(files: Sequence[str]) -> Iterator[tuple[str, str]]:
    for file in files:
        text = "".join(decode([Path(file).read_bytes()]))  # It may be binary.
        for number, line in enumerate(text.split("\n"), start=1):
            yield f"{file}, line {number}", line
