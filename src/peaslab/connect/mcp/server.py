"""A task as an MCP server: its actions are the tools, and its observation is the one resource."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.auth.middleware.auth_context import get_access_token

from peaslab.connect.mcp.callers import Caller, Requests
from peaslab.connect.mcp.result import ToolResult
from peaslab.core.actions import Proposal
from peaslab.core.errors import InputError
from peaslab.core.schemas import ToolSchema, tool_schemas
from peaslab.core.values import convert, plain, to_json
from peaslab.live.driver import Stopped
from peaslab.live.runtime import Runtime

KEY = "idempotencyKey"
MAX_KEY_CHARS = 256
OBSERVATION = "peas://observation"
INSTRUCTIONS = (
    "Guards check every call. A refusal says what is missing. If a call is waiting for a person, "
    f"make the same call again later. The resource {OBSERVATION} holds what is known so far."
)

log = logging.getLogger(__name__)


class Gateway:
    """With `by_token`, each token is a caller. Without, the process has one."""

    def __init__(
        self, runtime: Runtime, request_file: str | None, by_token: bool, forwards: bool
    ) -> None:
        self._runtime, self._forwards = runtime, forwards
        self._requests = Requests(runtime, request_file)
        self._only = None if by_token else self._new_caller(self._requests.only())
        self._by_token: dict[str, Caller] = {}
        self._tools = {tool.name: _tool(tool) for tool in tool_schemas(runtime.task)}
        self.server: Server[Any] = Server(
            runtime.task.name,
            version=version("peaslab"),
            instructions=INSTRUCTIONS,
            get_tool_input_schema=self._input_schema,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_read_resource=self._read_resource,
        )

    async def close(self) -> None:
        """Returns once the calls under way are recorded."""
        self._runtime.stop()
        callers = filter(None, [self._only, *self._by_token.values()])
        await asyncio.gather(*(caller.wait() for caller in callers))

    def _caller(self) -> Caller:
        if self._only:
            return self._only
        token = get_access_token()
        assert token  # The transport admits nobody without one.
        name = token.client_id
        if name not in self._by_token:
            request = self._requests.for_token(name)
            if request is None:
                raise MCPError(types.INVALID_REQUEST, f"There is no request with the id {name!r}.")
            self._by_token[name] = self._new_caller(request, name)
        return self._by_token[name]

    def _new_caller(self, request: Any, name: str = "") -> Caller:
        return Caller(self._runtime, request, self._requests.file is None, name)

    def _input_schema(self, name: str) -> dict[str, Any] | None:
        return self._tools[name].input_schema if name in self._tools else None

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._tools.values()))

    async def _call_tool(
        self, _: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        key = params.meta.get(KEY) if params.meta else None
        if key is not None and not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_CHARS):
            expected = f"expected a string of 1 to {MAX_KEY_CHARS} characters"
            raise MCPError(types.INVALID_PARAMS, f"_meta.{KEY}: {expected}")
        with _for_the_host():
            told = await self._caller().call(Proposal(params.name, params.arguments or {}), key)
        if self._forwards and "result" in told:
            with suppress(ValueError):  # Its `on_result`, or a person, chose another shape.
                whole = plain(convert(told["result"], ToolResult))
                return types.CallToolResult.model_validate(whole)
        text = to_json(told)
        return types.CallToolResult(
            content=[types.TextContent(text=text.decode())],
            structured_content=msgspec.json.decode(text),
            is_error="refusal" in told,
        )

    async def _list_resources(self, *_: object) -> types.ListResourcesResult:
        resource = types.Resource(uri=OBSERVATION, name="observation", mime_type="application/json")
        return types.ListResourcesResult(resources=[resource])

    async def _read_resource(
        self, _: ServerRequestContext[Any], params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        if params.uri != OBSERVATION:
            raise MCPError(types.INVALID_PARAMS, f"The only resource is {OBSERVATION}.")
        with _for_the_host():
            text = to_json(await self._caller().observe()).decode()
        found = types.TextResourceContents(uri=OBSERVATION, mime_type="application/json", text=text)
        return types.ReadResourceResult(contents=[found])


def _tool(schema: ToolSchema) -> types.Tool:
    return types.Tool(
        name=schema.name,
        description=schema.description,
        input_schema=schema.input_schema,
        annotations=types.ToolAnnotations(read_only_hint=schema.effect == "read"),
    )


@contextmanager
def _for_the_host() -> Iterator[None]:
    """The host's mistakes name its files and other callers' requests, so only it is told them."""
    try:
        yield
    except Stopped:
        raise MCPError(types.INTERNAL_ERROR, "The server is stopping.") from None
    except InputError as error:
        log.error("%s", error)
        raise MCPError(types.INTERNAL_ERROR, "The server has a problem; see its log.") from None
