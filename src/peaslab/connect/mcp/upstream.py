"""Another MCP server as a task's tools. Only the calls that the guards allow ever come here."""

import asyncio
import logging
import os
import shlex
from collections.abc import Callable, Mapping
from functools import cache, partial
from time import time
from typing import Any

import msgspec
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.oauth import BearerAuth
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from peaslab.connect.mcp.result import ToolResult
from peaslab.connect.mcp.server import KEY
from peaslab.connect.replies import shows_result
from peaslab.core.actions import Call, Failed
from peaslab.core.errors import InputError, suggest
from peaslab.core.plan import Actuator
from peaslab.core.task import Task
from peaslab.core.values import plain

TOKEN_VARIABLE = "PEAS_UPSTREAM_TOKEN"
CONNECT_SECONDS = 60

log = logging.getLogger(__name__)
_fields = cache(msgspec.structs.fields)  # It evaluates every annotation.


class UpstreamError(Exception):
    """The server reported an error. A write may have acted all the same, in whole or in part."""


class Upstream:
    """`target` is a URL or a command line. A connection that breaks is made again when needed."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._connecting = asyncio.Lock()
        self._holder: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._hang_up = asyncio.Event()
        self.listed: list[types.Tool] = []

    async def __aenter__(self) -> "Upstream":
        await self._connected()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    def tools(self, task: Task) -> dict[str, Callable[..., Any]]:
        """A function for each of the task's actions."""
        offered = dict.fromkeys(tool.name for tool in self.listed)
        wanted = [a for a in task.plan.by_name.values() if a.effect != "end"]
        for actuator in wanted:
            name, texts = actuator.name, getattr(actuator.type, "did_not_act", ())
            if name not in offered:
                raise InputError(f"the upstream has no tool {name!r}; {suggest(name, offered)}")
            if not (type(texts) is tuple and all(type(text) is str and text for text in texts)):
                raise InputError(f"action {name!r} needs `did_not_act` to be a tuple of strings")
        return {a.name: partial(self._forward, a, shows_result(task, a)) for a in wanted}

    async def _forward(self, actuator: Actuator, shown: bool, call: Call) -> Any:
        """An error can give away as much as a result, so the two are `shown` alike."""
        try:
            client = await self._connected()
        except InputError as error:
            log.error("%s", error)
            raise Failed("The upstream server cannot be reached.") from None
        if (seconds := call.deadline / 1000 - time()) <= 0:
            raise Failed("The upstream server took too long to start.")
        read = actuator.effect == "read"
        try:
            # On the session, since the client's own method may send a call again.
            result = await client.session.call_tool(
                actuator.name,
                _arguments(call.args),
                # A write's reply is wanted however late it comes.
                read_timeout_seconds=seconds if read else None,
                meta=None if read else {KEY: call.key},  # type: ignore[arg-type]
            )
        except (ConnectionClosedError, SessionNotFoundError):
            if self._client is client:
                self._client = None
            raise
        except RequestTimeoutError:
            raise
        except MCPError as error:
            text = error.message
        else:
            blocks = [
                b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in result.content
            ]
            whole = ToolResult(tuple(blocks), result.structured_content)
            if not result.is_error:
                return _shaped(whole, actuator.result)
            text = whole.text
        if read or text.startswith(getattr(actuator.type, "did_not_act", ())):
            raise Failed(text if shown else "The upstream server reported an error.")
        raise UpstreamError(text)

    async def _connected(self) -> Client:
        async with self._connecting:
            if self._client is None:
                await self._disconnect()
                ready, self._hang_up = asyncio.Future[None](), asyncio.Event()
                self._holder = asyncio.create_task(self._hold(ready))
                try:
                    await asyncio.wait_for(ready, CONNECT_SECONDS)
                except TimeoutError:
                    raise InputError(
                        f"the upstream gave no answer in {CONNECT_SECONDS} s"
                    ) from None
            assert self._client
            return self._client

    async def _hold(self, ready: asyncio.Future[None]) -> None:
        """A client has to be entered and left by one task, and its errors end that task."""
        try:
            async with _client(self._target) as client:
                self.listed = await _list(client)
                self._client = client
                ready.set_result(None)
                await self._hang_up.wait()
        except Exception as error:
            if not ready.done():
                ready.set_exception(InputError(f"the upstream cannot be used: {_cause(error)}"))
        finally:
            self._client = None

    async def _disconnect(self) -> None:
        if self._holder:
            self._hang_up.set()
            if self._client is None:  # It is broken, or it never answered.
                self._holder.cancel()
            await asyncio.wait([self._holder])


def _client(target: str) -> Client:
    if target.startswith(("http://", "https://")):
        token = os.environ.get(TOKEN_VARIABLE)
        return Client(
            target, auth=BearerAuth(token) if token else None, validate_tool_results=False
        )
    words = shlex.split(target, posix=os.name != "nt")
    if not words:
        raise InputError("its command is empty")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PEAS_")}
    command = StdioServerParameters(
        command=words[0], args=words[1:], env=env, encoding_error_handler="strict"
    )
    return Client(command, validate_tool_results=False)


async def _list(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools, cursors = list(page.tools), set()
    while page.next_cursor:
        if page.next_cursor in cursors:
            raise InputError("its list of tools goes round in a circle")
        cursors.add(page.next_cursor)
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return [tool for tool in tools if tool.name]  # No action can go without a name.


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _arguments(value: Any) -> Any:
    """What the guards saw, defaults included. Only an optional field that is None is left out."""
    if isinstance(value, msgspec.Struct):
        data = plain(value)
        for field in _fields(type(value)):
            item = getattr(value, field.name)
            if item is None and field.default is None:
                data.pop(field.encode_name, None)
            else:
                data[field.encode_name] = _arguments(item)
        return data
    if isinstance(value, Mapping):
        return {key: _arguments(item) for key, item in value.items()}
    return [_arguments(item) for item in value] if isinstance(value, tuple) else plain(value)


def _shaped(result: ToolResult, kind: Any) -> Any:
    """The result as the action's `on_result` asks for it."""
    if kind in (Any, ToolResult):
        return result
    return None if kind in (None, type(None)) else result.structured_content
