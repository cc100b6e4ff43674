"""`review.toml`: what a review runs."""

import tomllib
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from msgspec import Meta, field
from msgspec.structs import replace

from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.core.world import Fault
from peaslab.files.code import BUILT_IN, load_object, load_task
from peaslab.files.text import read_whole
from peaslab.policies.llm import LLM
from peaslab.policies.load import MODEL

CONFIG = "review.toml"

T = TypeVar("T")
Count: TypeAlias = Annotated[int, Meta(ge=1)]
Visibility: TypeAlias = Literal["author-visible", "held-out"]
Runner: TypeAlias = Literal["pytest", "unittest"]


class Subject(Value):
    """A task as it is reviewed."""

    task: str
    policy: str | None = None
    settings: dict[str, Any] = field(default_factory=dict, name="set")
    replay: str | None = None
    """For a policy `llm:MODEL`, its recording. A review calls no model."""
    instructions: str | None = None

    def __post_init__(self) -> None:
        if (self.policy or "").startswith(MODEL) != bool(self.replay):
            raise ValueError('policy = "llm:MODEL" and replay = "FILE" go together')

    def code(self) -> list[str]:
        """The files that `task` and `policy` name."""
        specs = [] if self.task in BUILT_IN else [self.task]
        specs += [] if self.policy is None or self.replay else [self.policy]
        files = [spec if spec.endswith(".py") else spec.rpartition(":")[0] for spec in specs]
        for spec, file in zip(specs, files, strict=True):
            if not file.endswith(".py"):
                raise InputError(f"{spec!r}: expected file.py or file.py:name")
        return files

    def load(self) -> Task:
        """From the current folder."""
        task = load_task(self.task, self.settings)
        if self.replay:
            return task
        if self.policy is not None:
            return replace(task, policy=load_object(self.policy, "policy"))
        if task.policy is None:
            fix = f'{{ task = "{self.task}", policy = "file.py:name" }}'
            raise InputError(f"{CONFIG}: {task.name!r} has no policy; write {fix}")
        return task

    def model(self, task: Task) -> LLM | None:
        """The recorded model, if that is the policy."""
        if not (self.policy and self.replay):
            return None
        text = read_whole(Path(self.instructions)) if self.instructions else ""
        return LLM(task, self.policy.removeprefix(MODEL), instructions=text, replay=self.replay)


class CaseFile(Value):
    file: str
    visibility: Visibility


class Search(Value, rename=None):
    """There is no limit in seconds, since it would give each machine a verdict of its own."""

    episodes: Count = 1
    faults: Literal["all", "none"] | tuple[Fault, ...] | None = None
    max_states: Count = 1_000_000
    max_comparisons: Count = 100_000


class Config(Value, rename=None):
    candidate: str | Subject
    cases: Annotated[tuple[CaseFile, ...], Meta(min_length=1)]
    baseline: str | Subject | None = None
    tests: tuple[str, ...] = ()
    runner: Runner = "pytest"
    sources: tuple[str, ...] = ()
    unhashed: tuple[str, ...] = ()
    made_up: tuple[str, ...] = ()
    verify: Search = Search()

    @property
    def subjects(self) -> list[Subject]:
        """The candidate, and then the baseline if there is one."""
        given = [self.candidate] if self.baseline is None else [self.candidate, self.baseline]
        return [Subject(each) if isinstance(each, str) else each for each in given]

    def files(self, folder: Path) -> list[str]:
        """Those that it names. The rest are found by running it."""
        code = [file for subject in self.subjects for file in subject.code()]
        named = [CONFIG, *code, *(cases.file for cases in self.cases), *self.tests]
        named += [file for s in self.subjects for file in (s.replay, s.instructions) if file]
        return [*named, *_glob(folder, self.sources)]


def read_config(folder: Path) -> Config:
    """The patterns in `tests` come back as the files that they match."""
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{path}: no such file; `peas new DIR` writes one to start from")
    config = read_toml(path, Config)
    try:
        config = replace(config, tests=_glob(folder, config.tests))
        for name in config.files(folder):
            if not (folder / _relative(name)).is_file():
                raise InputError(f"{name!r}: no such file")
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{name!r} is a link that leaves the review's folder")
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    return config


def read_toml(path: Path, kind: type[T]) -> T:
    text = read_whole(path)
    try:
        return convert(tomllib.loads(text), kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _glob(folder: Path, patterns: tuple[str, ...]) -> tuple[str, ...]:
    names: set[str] = set()
    for pattern in patterns:
        found = [path for path in folder.glob(_relative(pattern)) if path.is_file()]
        if not found:
            raise InputError(f"{pattern!r} matches no file")
        names.update(path.relative_to(folder).as_posix() for path in found)
    return tuple(sorted(names))


def _relative(name: str) -> str:
    """A review travels as one folder, so a path must mean the same on any machine."""
    path = PureWindowsPath(name)  # It knows the roots of every system.
    if path.anchor or not path.parts or ".." in path.parts or "\\" in name:
        raise InputError(f"{name!r}: expected a path inside the review's folder, written with /")
    return name
