"""The journal's tables, and the little that a database has to do with them."""

import hashlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Protocol, TypeVar

from peaslab.core.errors import InputError

T = TypeVar("T")

FORMAT = 1
LAST = 2**63 - 1
"""Later than any time or number."""
BUSY_SECONDS = 30
"""How long to wait for another writer, or for a server that has gone away."""

SCHEMA = """
CREATE TABLE journal (format {int}, id {text}, moved_to {text});
INSERT INTO journal VALUES ({format}, '{id}', '');
CREATE TABLE episodes (
    number {int} PRIMARY KEY, task {text}, id {text}, owner {text}, version {int}, phase {text},
    status {text}, pruned {int}, queued {int}, updated_at {int}, state {bytes}, crc {int},
    UNIQUE (id, task)
);
CREATE INDEX unfinished ON episodes (phase, number) WHERE phase != 'ended';
CREATE INDEX ended ON episodes (status, number) WHERE phase = 'ended';
CREATE INDEX owned ON episodes (owner, number) WHERE owner != '';
CREATE INDEX queue ON episodes (task, number) WHERE queued != 0;
CREATE TABLE history (
    number {int} PRIMARY KEY, episode {int}, at {int}, entries {bytes}, crc {int}
);
CREATE INDEX history_of ON history (episode, number);
CREATE TABLE keys (
    episode {int}, key {text}, digest {text}, step {int}, PRIMARY KEY (episode, key)
){clustered};
CREATE TABLE reserved (
    task {text}, guard {text}, key {text}, amount {int}, PRIMARY KEY (task, guard, key)
){clustered};
CREATE TABLE spent (
    task {text}, guard {text}, key {text}, at {int}, episode {int}, amount {int}, total {int},
    PRIMARY KEY (task, guard, key, at, episode)
){clustered};
CREATE TABLE tokens (
    hash {text} PRIMARY KEY, name {text}, role {text}, kind {text}, created_at {int},
    expires_at {int}
){clustered};
"""
TABLES = {
    "episodes": ("number",),
    "history": ("number",),
    "keys": ("episode", "key"),
    "reserved": ("task", "guard", "key"),
    "spent": ("task", "guard", "key", "at", "episode"),
    "tokens": ("hash",),
}
"""Each with its primary key, which is its first columns."""


class JournalError(InputError):
    """The journal cannot be read or written."""


class Cursor(Protocol):
    """Of the DB-API, with `?` for a parameter."""

    @property
    def rowcount(self) -> int: ...
    def execute(self, query: str, values: Sequence[Any] = ..., /) -> "Cursor": ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> object: ...
    def fetchall(self) -> list[Any]: ...


class Database(ABC):
    """Threads may share one."""

    errors: ClassVar[tuple[type[Exception], ...]]
    name: str
    """For messages, so it holds no password."""

    def __init__(self) -> None:
        self.worker = secrets.token_hex(8)
        """What this process is called in the episodes whose calls it sends."""

    @abstractmethod
    def read(self, query: str, values: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def write(self, work: Callable[[Cursor], T]) -> T:
        """One durable transaction, with no other writer beside it. `work` may be run again."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Within this, every read sees the journal as the first one did. Writers go on."""

    @abstractmethod
    def enter(self) -> None:
        """From now until it leaves or dies, others can see that this worker is alive."""

    @abstractmethod
    def leave(self) -> None: ...

    @abstractmethod
    def any_alive(self, workers: Sequence[str], since: int) -> bool:
        """Whether any of these, which were alive at `since`, may still be."""

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            raise self.error(error) from error

    def error(self, error: Exception) -> JournalError:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        return JournalError(f"{self.name}: the journal cannot be used: {cause}")

    def missing(self) -> JournalError:
        return JournalError(f"{self.name}: there is no journal here; `peas live` makes one")


def hashed(key: str) -> str:
    """A key can come from an agent, and PostgreSQL indexes neither long text nor NUL."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]


def schema(integer: str, text: str, blob: str, clustered: str = "") -> str:
    types = {"int": integer, "text": text, "bytes": blob}
    required = {name: f"{kind} NOT NULL" for name, kind in types.items()}
    return SCHEMA.format(format=FORMAT, id=secrets.token_hex(6), clustered=clustered, **required)
