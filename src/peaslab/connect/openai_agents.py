"""A session's actions as tools of the OpenAI Agents SDK.

The SDK's `needs_approval` is not used. It would stop malformed calls short of the journal, and once
a run is resumed it cannot pause again, although the inbox may not have answered.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from peaslab.connect.toolbox import Toolbox
from peaslab.core.errors import needs
from peaslab.core.schemas import ToolSchema
from peaslab.live.session import Session

with needs("openai-agents"):
    from agents import FunctionTool, FunctionToolResult, ToolsToFinalOutputResult
    from agents.tool_context import ToolContext


def guarded_tools(session: Session) -> list[FunctionTool]:
    """For `Agent(tools=...)`. Parallel calls take turns in the model's order."""
    box = Toolbox(session)
    # A lock belongs to one loop, and each `asyncio.run` has its own.
    turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    def tool(schema: ToolSchema) -> FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            # A run has no id. It is known by its input, so a read must not be answered from memory.
            place = [context.turn_input, context.usage.requests, context.tool_call_id]
            async with turns[asyncio.get_running_loop()]:
                told = await box.acall(
                    schema.name, arguments, None if schema.effect == "read" else place
                )
            return _Waiting(told.text) if told.wait else told.text

        # Strict mode rewrites a schema, and refuses some. The boundary checks the arguments anyway.
        return FunctionTool(
            schema.name, schema.description, schema.input_schema, invoke, strict_json_schema=False
        )

    return [tool(schema) for schema in box.schemas]


def stop_when_waiting(_: object, results: Sequence[FunctionToolResult]) -> ToolsToFinalOutputResult:
    """For `Agent(tool_use_behavior=...)`. Ends the run at a call that needs a person, with that
    call's reply as the final output."""
    waiting = [str(result.output) for result in results if isinstance(result.output, _Waiting)]
    return ToolsToFinalOutputResult(bool(waiting), waiting[0] if waiting else None)


class _Waiting(str):
    """A type, so that no other tool's text can pass for it."""
