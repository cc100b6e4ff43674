"""Whose episode a call belongs to. Nothing here knows the protocol.

The host names each caller: the process on stdio, the token over HTTP. A connection is nothing, so a
new one finds the episode where it was. Nor can an agent shed what the facts hold against it by
ending its episode: only the host starts another.
"""

import asyncio
from itertools import count
from typing import Any

from peaslab.connect.replies import atell
from peaslab.core.actions import Proposal
from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError
from peaslab.live.records import Row
from peaslab.live.requests import read_request, read_requests
from peaslab.live.result import Reply
from peaslab.live.runtime import Runtime
from peaslab.live.session import KeyReused, Session


class Caller:
    """One agent. Its calls take turns in the order in which they came."""

    def __init__(self, runtime: Runtime, request: Any, standing: bool, name: str) -> None:
        """A `standing` request is no job that could be done. If its episode has ended, this
        begins another, under the same request, so that limits keyed by its id still count."""
        self._runtime, self._request, self._standing = runtime, request, standing
        self._name = name
        self._session: Session | None = None
        self._ended: list[Row] = []  # Their keys are still spoken for.
        self._turn = asyncio.Lock()

    async def call(self, proposal: Proposal, key: str | None) -> dict[str, Any]:
        """What the agent is told. It is read within the turn, so no later call delays it."""
        actuator = self._runtime.task.plan.by_name.get(proposal.name)
        if actuator is None or actuator.effect == "read":
            key = None  # A repeat is harmless, and a key would be kept for good.
        async with self._turn:
            session = await self._opened()
            if key is not None and self._ended:
                session = await asyncio.to_thread(self._holder, key, session)
            try:
                reply = await session.asubmit(proposal, key)
            except KeyReused as error:
                now = await session.aresume()
                refusal = Refusal(proposal.name, "key-reused", f"Nothing was done: {error}.")
                reply = Reply(None, refusal, None, now.status, now.reason)
            return await atell(session, proposal, reply)

    async def observe(self) -> Any:
        async with self._turn:
            return await asyncio.to_thread((await self._opened()).observe)

    async def wait(self) -> None:
        """Returns once no call is under way."""
        async with self._turn:
            pass

    async def _opened(self) -> Session:
        self._session = self._session or await asyncio.to_thread(self._open)
        return self._session

    def _holder(self, key: str, current: Session) -> Session:
        runtime = self._runtime
        rows = (row for row in self._ended if runtime.journal.key(row, key))
        return next((runtime.open(self._request, row.id) for row in rows), current)

    def _open(self) -> Session:
        runtime, id = self._runtime, self._request.id
        numbers = count(2)
        while self._standing and (row := runtime.journal.find(runtime.task.name, id)):
            if row.state.phase != "ended":
                break
            self._ended.append(row)
            id = f"{self._request.id}:{next(numbers)}"
        return runtime.open(self._request, id, self._name)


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
        if (rows := len(self._rows)) != 1:
            raise InputError(f"{self.file}: stdio serves one request, and this has {rows:,}")
        return next(iter(self._rows.values()))

    def for_token(self, name: str) -> Any:
        if self.file is None:
            return self._named(f"token/{name}")
        if name not in self._rows:  # The host may have added it since.
            self._rows = self._read(self.file)
        return self._rows.get(name)

    def _named(self, id: str) -> Any:
        return read_request(self._runtime.task, {"id": id})

    def _read(self, file: str) -> dict[str, Any]:
        requests = read_requests(self._runtime.task, self._runtime.journal, [file])
        return {request.id: request for _, request in requests}
