"""`review.toml`: what a review runs, and which files its record depends on."""

import tomllib
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, field
from msgspec.structs import replace

from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.files.code import BUILT_IN, load_object, load_task

CONFIG = "review.toml"

Visibility: TypeAlias = Literal["author-visible", "held-out"]


class Subject(Value):
    """A task as it is reviewed."""

    task: str
    policy: str | None = None
    settings: dict[str, Any] = field(default_factory=dict, name="set")

    def code(self) -> list[str]:
        """The files that `task` and `policy` name. Code from anywhere else could not be hashed."""
        specs = [] if self.task in BUILT_IN else [self.task]
        specs += [] if self.policy is None else [self.policy]
        files = [spec if spec.endswith(".py") else spec.rpartition(":")[0] for spec in specs]
        for spec, file in zip(specs, files, strict=True):
            if not file.endswith(".py"):
                raise InputError(f"{spec!r}: expected file.py or file.py:name")
        return files

    def load(self, folder: Path) -> Task:
        spec = self.task if self.task in BUILT_IN else str(folder / self.task)
        task = load_task(spec, self.settings)
        if self.policy is not None:
            return replace(task, policy=load_object(str(folder / self.policy), "policy"))
        if task.policy is None:
            fix = f'{{ task = "{self.task}", policy = "file.py:name" }}'
            raise InputError(f"{folder / CONFIG}: {task.name!r} has no policy; write {fix}")
        return task


class CaseFile(Value):
    file: str
    visibility: Visibility


class Config(Value):
    folder: Path
    candidate: Subject
    baseline: Subject | None
    cases: tuple[CaseFile, ...]
    files: tuple[str, ...]
    """Every file to hash, relative to the folder and sorted."""


class _Toml(Value):
    candidate: str | Subject
    cases: Annotated[tuple[CaseFile, ...], Meta(min_length=1)]
    baseline: str | Subject | None = None
    sources: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()


def read_config(folder: Path) -> Config:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{path}: no such file; docs/review.md shows how to write one")
    try:
        toml = convert(tomllib.loads(path.read_text("utf-8-sig")), _Toml)
        candidate = _subject(toml.candidate)
        baseline = None if toml.baseline is None else _subject(toml.baseline)
        names = [CONFIG, *candidate.code(), *(baseline.code() if baseline else ())]
        names += [cases.file for cases in toml.cases]
        names += [name for pattern in toml.sources + toml.tests for name in _glob(folder, pattern)]
        files = sorted({_file(folder, name) for name in names})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    return Config(folder, candidate, baseline, toml.cases, tuple(files))


def _subject(given: str | Subject) -> Subject:
    return Subject(given) if isinstance(given, str) else given


def _glob(folder: Path, pattern: str) -> list[str]:
    found = [path for path in folder.glob(_relative(pattern)) if path.is_file()]
    if not found:
        raise InputError(f"{pattern!r} matches no file")
    return [path.relative_to(folder).as_posix() for path in found]


def _file(folder: Path, name: str) -> str:
    path = folder / _relative(name)
    if not path.is_file():
        raise InputError(f"{name!r}: no such file")
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{name!r} is a link that leaves the review's folder")
    return path.relative_to(folder).as_posix()


def _relative(name: str) -> str:
    """A review travels as one folder, so a path must mean the same on any machine."""
    path = PureWindowsPath(name)  # It knows the roots of every system.
    if path.anchor or not path.parts or ".." in path.parts or "\\" in name:
        raise InputError(f"{name!r}: expected a path inside the review's folder, written with /")
    return name
