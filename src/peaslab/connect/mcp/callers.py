"""Whose episode a call belongs to. Nothing here knows the protocol.

The host names each caller: the process on stdio, the token over HTTP. A connection is nothing, so a
new one finds the episode where it was. Nor can an agent shed what the facts hold against it by
ending its episode: only the host starts another.
"""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from peaslab.core.actions import Proposal
from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError
from peaslab.files.rows import read_rows
from peaslab.live.records import digest
from peaslab.live.result import Reply
from peaslab.live.runtime import Runtime
from peaslab.live.session import KeyReused, Session


class Answer(NamedTuple):
    reply: Reply
    observation: Any
    """As it is after the call."""


class Caller:
    """One agent. Its calls take turns on its own thread, so a slow one holds up nobody else."""

    def __init__(self, runtime: Runtime, request: Any, standing: bool) -> None:
        """A `standing` request is no job that could be done. If its episode has ended, this
        begins another, under the same request, so that limits keyed by its id still count."""
        self._runtime, self._request, self._standing = runtime, request, standing
        self._old_keys: dict[str, str] = {}  # Each key used in an ended episode, with its id.
        self._unheard: dict[str | None, Future[Answer]] = {}
        self._thread = ThreadPoolExecutor(1)

    async def open(self) -> None:
        await asyncio.wrap_future(self._thread.submit(lambda: self._session))

    async def call(self, proposal: Proposal, key: str | None) -> Answer:
        """Once begun, a call runs to its end, even if this is cancelled."""
        actuator = self._runtime.task.plan.by_name.get(proposal.name)
        if actuator is None or actuator.effect == "read":  # A repeat is harmless: keep no key.
            return await asyncio.wrap_future(self._thread.submit(self._call, proposal, None))
        mark = digest(proposal) if key is None else None
        unheard = self._unheard.pop(mark, None)
        future = self._thread.submit(self._call, proposal, key, unheard)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            # Few clients send keys. So the next call just like this one is taken for its resend.
            if mark and (pending := unheard if future.cancel() else future):
                self._unheard[mark] = pending
            raise

    async def observe(self) -> Any:
        return await asyncio.wrap_future(self._thread.submit(lambda: self._session.observe()))

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)

    @cached_property
    def _session(self) -> Session:
        runtime, id = self._runtime, self._request.id
        numbers = count(2)
        while self._standing and (row := runtime.journal.find(runtime.task.name, id)):
            if row.state.phase != "ended":
                break
            self._old_keys |= dict.fromkeys(row.state.keys, id)
            id = f"{self._request.id}:{next(numbers)}"
        return runtime.open(self._request, id)

    def _call(
        self, proposal: Proposal, key: str | None, unheard: Future[Answer] | None = None
    ) -> Answer:
        if unheard and not unheard.exception() and unheard.result().reply.ok:
            return unheard.result()
        session = self._session
        if key in self._old_keys:
            session = self._runtime.open(self._request, self._old_keys[key])
        reply = _submit(session, proposal, key)
        if reply.step is None and reply.refusal:
            session.record_refused(proposal, reply.refusal.message)
        try:
            return Answer(reply, session.observe())
        except Exception:  # The call has happened, so it gets its reply even if the sensor breaks.
            return Answer(reply, None)


def _submit(session: Session, proposal: Proposal, key: str | None) -> Reply:
    try:
        return session.submit(proposal, key)
    except KeyReused as error:
        standing = session.resume()
        refusal = Refusal(proposal.name, "key-reused", f"Nothing was done: {error}.")
        return Reply(None, refusal, None, standing.status, standing.reason)


class Requests:
    """The host's word on what each caller is here for: a file's rows, or else the name alone."""

    def __init__(self, runtime: Runtime, file: str | None) -> None:
        self._runtime, self.file = runtime, file
        self._rows = self._read(file) if file else {}
        if file is None:
            try:
                self._named("anyone")
            except InputError as error:
                raise InputError(f"{runtime.task.name} needs --request FILE ({error})") from None

    def only(self) -> Any:
        """For stdio, where the process is the caller."""
        if self.file is None:
            return self._named("stdio")
        if len(self._rows) > 1:
            raise InputError(f"{self.file}: stdio serves one request, and this has more")
        return next(iter(self._rows.values()))

    def for_token(self, name: str) -> Any:
        if self.file is None:
            return self._named(f"token/{name}")
        if name not in self._rows:  # The host may have added it since.
            self._rows = self._read(self.file)
        return self._rows.get(name)

    def _named(self, id: str) -> Any:
        return self._runtime.read({"id": id})

    def _read(self, file: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for row in read_rows(file, self._runtime.task.request):
            try:
                request = self._runtime.read(row.data)
            except InputError as error:
                raise row.error(error) from None
            if found.setdefault(request.id, request) is not request:
                raise row.error(f"id: {request.id!r} is on an earlier row too")
        return found
