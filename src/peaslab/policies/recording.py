"""A model's replies in a file, so that a run can be repeated with no model.

The file is JSON Lines: a header, then a line for each episode. Sensitive values stay out of it, and
yet a reply that repeats one must replay. So where the model had been shown the value, the file
holds only where: `[sensitive:START+LENGTH]`, a slice of all that the episode has shown it so far.
"""

import io
import json
import os
import re
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from peaslab.core.actions import Proposal
from peaslab.core.boundary import identify
from peaslab.core.errors import InputError, suggest
from peaslab.core.plan import Plan
from peaslab.core.schemas import ToolSchema
from peaslab.core.sensitive import HIDDEN, Secrets, masked, sensitive_keys
from peaslab.core.task import Task
from peaslab.core.values import Value, convert, parse_json, plain, readable, to_json
from peaslab.policies.chat import Chat, News, Reply, Source
from peaslab.simulation.agent import ERRORS, Halt

FORMAT, VERSION = "peaslab-recording", 1
_OPEN = "[sensitive:"
_SLICE = re.compile(r"\[sensitive:(?::|(\d{1,12})\+(\d{1,12})\])")
_sensitive_keys = cache(sensitive_keys)


class Failure(Value):
    reason: str
    message: str


_LOST = Failure(
    "recording-mismatch", "the model made up a sensitive value, which a recording does not keep"
)


class Turn(Value, omit_defaults=True):
    saw: str
    reply: Reply = Reply()
    failure: Failure | None = None


class Take(Value):
    """One episode."""

    model: str
    id: str
    brief: str
    turns: tuple[Turn, ...]


def brief(instructions: str, tools: Sequence[ToolSchema]) -> str:
    """A digest of what a model is told before any episode."""
    return sha256(to_json([instructions, tools])).hexdigest()[:16]


class Recorder:
    """Writes the episodes of any number of models. Replies cost money and do not come twice, so
    it overwrites nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._lock = Path(path), threading.Lock()
        self._header = to_json({"format": FORMAT, "version": VERSION}) + b"\n"
        if self._path.is_file() and self._path.stat().st_size:
            raise InputError(f"{path} exists; delete it, or record to another file")
        self._path.open("ab").close()  # Fail now, before anything has been paid for.

    def wrap(self, source: Source, task: Task, model: str, brief: str) -> Source:
        return _Recorded(self, source, task, Take(model, "", brief, ()))

    def write(self, take: Take) -> None:
        with self._lock, self._path.open("ab") as file:
            file.write(self._header + to_json(take) + b"\n")
            self._header = b""


class _Recorded(Value, gc=True):
    recorder: Recorder
    source: Source
    task: Task
    blank: Take

    def chat(self, id: str) -> Chat:
        return _Recording(self, id)

    def close(self) -> None:
        self.source.close()


class _Recording:
    """Nothing is written until the end, when it is known which values are sensitive."""

    def __init__(self, owner: _Recorded, id: str) -> None:
        self._owner, self._id, self._chat = owner, id, owner.source.chat(id)
        self._turns: list[tuple[Sequence[News], Reply | Failure]] = []

    def ask(self, news: Sequence[News], max_tokens: int) -> Reply:
        try:
            reply = self._chat.ask(news, max_tokens)
        except Halt as halt:
            self._turns.append((news, Failure(halt.reason, halt.message)))
            raise
        self._turns.append((news, reply))
        return reply

    def end(self, known: Any) -> None:
        self._chat.end(known)
        if known is None or not self._turns:  # Interrupted, so its secrets are not known.
            return
        task = self._owner.task
        calls = [c for _, said in self._turns if isinstance(said, Reply) for c in said.calls]
        actions = [identify(task.plan, call)[1] for call in calls]
        secrets = Secrets(known, actions, [news for news, _ in self._turns])
        mask = _Mask(task.plan, secrets, "".join(_shown(news) for news, _ in self._turns))
        turns = tuple(mask.turn(news, said) for news, said in self._turns)
        id = HIDDEN if secrets.found_in(self._id) else self._id
        self._owner.recorder.write(replace(self._owner.blank, id=id, turns=turns))


class _Mask:
    """Takes an episode's turns in order. `shown` is what all of them showed the model."""

    def __init__(self, plan: Plan, secrets: Secrets, shown: str) -> None:
        self._plan, self._secrets, self._shown, self._so_far = plan, secrets, shown, 0
        self._replayed = io.StringIO(shown)
        seen = {text for value in secrets.values if (text := _spelling(value)) in shown}
        longest_first = sorted(seen, key=lambda text: (-len(text), text))
        self._seen = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def turn(self, news: Sequence[News], said: Reply | Failure) -> Turn:
        self._so_far += len(_shown(news))
        saw = self._text(_gist(news))
        if isinstance(said, Failure):
            return Turn(saw, failure=replace(said, message=self._secrets.hide(said.message)))
        kept = replace(said, calls=tuple(map(self._call, said.calls)), text=self._text(said.text))
        # With a placeholder for an argument, the guards would judge a call that was never made.
        again = _restored(kept, self._replayed).calls
        faithful = [*map(self._action, again)] == [*map(self._action, said.calls)]
        return Turn(saw, kept, None if faithful else _LOST)

    def _action(self, call: Proposal) -> Value | None:
        action = identify(self._plan, call)[1]
        return action if isinstance(action, Value) else None

    def _text(self, text: str) -> str:
        return "".join(
            self._slice(piece) if odd % 2 else self._secrets.hide(piece).replace(_OPEN, f"{_OPEN}:")
            for odd, piece in enumerate(self._seen.split(text))
        )

    def _call(self, call: Proposal) -> Proposal:
        actuator, name = self._plan.by_name.get(call.name), self._text(call.name)
        if actuator is None or not _sensitive_keys(actuator.type):
            return Proposal(name, self._text(call.args))
        if (action := self._action(call)) is None:  # It has no fields to hide one by one.
            return Proposal(name, HIDDEN)
        given = parse_json(call.args)  # A default was never shown, and need not be kept.
        data = {key: item for key, item in plain(action).items() if key in given}
        return Proposal(name, self._fields(data, masked(action), False))

    def _fields(self, data: Any, public: Any, marked: bool) -> str:
        """JSON text. A marked field is hidden however short it is, or however it was spelt."""
        marked = marked or public == HIDDEN
        if isinstance(data, dict):
            pairs = [
                f"{self._text(readable(key))}: "
                + self._fields(item, None if marked else public.get(key, HIDDEN), marked)
                for key, item in data.items()
            ]
            return f"{{{', '.join(pairs)}}}"
        if isinstance(data, list):
            twins = zip(data, data if marked else public, strict=True)
            return f"[{', '.join(self._fields(*twin, marked) for twin in twins)}]"
        if not marked or data is None:
            return self._text(readable(data))
        if isinstance(data, str):
            return f'"{self._slice(_spelling(data))}"'
        return self._slice(readable(data))

    def _slice(self, text: str) -> str:
        start = self._shown.find(text, 0, self._so_far)
        return f"{_OPEN}{start}+{len(text)}]" if start >= 0 else HIDDEN


class Replay:
    """Each episode of a model is given out once, to the next episode with the same id."""

    def __init__(self, path: str | os.PathLike[str], model: str, brief: str) -> None:
        self._takes: defaultdict[str, deque[Take]] = defaultdict(deque)
        self._lock = threading.Lock()
        with Path(path).open("rb") as file:
            takes = _read(file, str(path))
        for take in takes:
            if take.model == model:
                if take.brief != brief:
                    raise InputError(
                        f"{path}: the instructions or the task's actions have changed since it was "
                        "recorded; record it again"
                    )
                self._takes[take.id].append(take)
        if not self._takes:
            models = dict.fromkeys(take.model for take in takes)
            raise InputError(f"{path} has no model {model!r}; {suggest(model, models)}")

    def chat(self, id: str) -> Chat:
        return _Replaying(self, id)

    def take(self, id: str) -> Take:
        with self._lock:
            if takes := self._takes.get(id, self._takes.get(HIDDEN)):
                return takes.popleft()
        raise Halt("recording-mismatch", "the recording has no further episode with this id")

    def close(self) -> None:
        self._takes.clear()


class _Replaying:
    def __init__(self, replay: Replay, id: str) -> None:
        self._replay, self._id, self._shown = replay, id, io.StringIO()
        self._turns: deque[Turn] | None = None

    def ask(self, news: Sequence[News], max_tokens: int) -> Reply:
        if self._turns is None:
            self._turns = deque(self._replay.take(self._id).turns)
        if not self._turns:
            raise Halt("recording-mismatch", "the recorded episode had ended by now")
        turn = self._turns.popleft()
        self._shown.seek(0, io.SEEK_END)
        self._shown.write(_shown(news))
        if _restore(turn.saw, self._shown) != _gist(news):
            raise Halt("recording-mismatch", f"the recorded model saw something else: {turn.saw}")
        if turn.failure:
            raise Halt(turn.failure.reason, turn.failure.message)
        return _restored(turn.reply, self._shown)

    def end(self, known: Any) -> None:
        self._turns = None


def _restored(reply: Reply, shown: io.StringIO) -> Reply:
    calls = [Proposal(_restore(c.name, shown), _restore(c.args, shown)) for c in reply.calls]
    return replace(reply, calls=tuple(calls), text=_restore(reply.text, shown))


def _restore(text: str, shown: io.StringIO) -> str:
    def piece(found: re.Match[str]) -> str:
        if not found[1]:
            return _OPEN
        shown.seek(int(found[1]))
        if len(value := shown.read(int(found[2]))) < int(found[2]):
            raise Halt("recording-mismatch", "the recorded model had been shown more than this")
        return value

    return _SLICE.sub(piece, text)


def _read(file: IO[bytes], name: str) -> list[Take]:
    takes, number = [], 1
    try:
        header = parse_json(file.readline().decode() or "{}")
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise InputError("this is not a recording; make one with --record")
        if header.get("version") != VERSION:
            raise InputError(f"version {header.get('version')!r}, but this peaslab reads {VERSION}")
        for line in file:
            number += 1
            if line.strip():
                takes.append(take := convert(parse_json(line.decode()), Take))
                for turn in take.turns:
                    _check(turn)
    except ValueError as error:
        raise InputError(f"{name}, line {number}: {error}") from None
    return takes


def _check(turn: Turn) -> None:
    if any(type(call.args) is not str for call in turn.reply.calls):
        raise InputError("args: expected JSON text in a string")
    if min(turn.reply.tokens, turn.reply.cost or 0) < 0:
        raise InputError("tokens and cost: expected 0 or more")
    if turn.failure and turn.failure.reason not in ERRORS:  # It would not count as an error.
        raise InputError(f"failure.reason: {suggest(turn.failure.reason, ERRORS)}")


def _shown(news: Sequence[News]) -> str:
    return "".join(readable(item.observation) for item in news)


def _gist(news: Sequence[News]) -> str:
    """What must be the same for a recorded reply to apply. A refusal's wording may change."""
    return " ".join(
        readable(masked(item.observation))
        + (f" refused: {item.refusal.reason}" if item.refusal else "")
        for item in news
    )


def _spelling(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]
