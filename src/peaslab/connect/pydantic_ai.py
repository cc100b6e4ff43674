"""A session's actions as a toolset of Pydantic AI."""

from typing import Any

from peaslab.connect.toolbox import Toolbox
from peaslab.core.errors import needs
from peaslab.live.session import Session
from peaslab.policies.chat import unfinished

with needs("pydantic-ai"):
    from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition, ToolFailed
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool


def guarded_tools(session: Session, pause: bool = True) -> AbstractToolset[Any]:
    """For `toolsets=[...]`. A call that needs a person is deferred, so the agent's `output_type`
    must include `DeferredToolRequests`. Without `pause`, the model is told to wait instead."""
    return _Toolset(Toolbox(session), pause)


class _Raw:
    """In place of a validator: the boundary is to get the arguments as the model gave them."""

    def validate_json(self, input: Any, **_: Any) -> dict[str, Any]:
        return {"arguments": input}

    validate_python = validate_json


class _Toolset(AbstractToolset[Any]):
    def __init__(self, box: Toolbox, pause: bool) -> None:
        self._box, self._pause = box, pause
        self._paused: tuple[object, dict[str, str]] | None = None
        self._tools = {
            schema.name: ToolsetTool[Any](
                toolset=self,
                tool_def=ToolDefinition(
                    name=schema.name,
                    description=schema.description,
                    parameters_json_schema=schema.input_schema,
                    sequential=True,
                ),
                max_retries=0,
                args_validator=_Raw(),
            )
            for schema in box.schemas
        }

    @property
    def id(self) -> str | None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return self._tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        # Nothing here reads `ctx.tool_call_approved`: only the inbox approves.
        batch = ctx.run_id, ctx.run_step
        if self._paused and self._paused[0] == batch:
            raise ApprovalRequired(self._paused[1])  # Its turn comes after the one that waits.
        reply = next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)
        place = reply and [reply.timestamp.timestamp(), ctx.tool_call_id]
        args = tool_args["arguments"]
        cut = reply.parts[-1] if reply and reply.finish_reason == "length" else None
        if getattr(cut, "tool_call_id", "") == ctx.tool_call_id:
            args = unfinished(args)
        told = await self._box.acall(name, args, place)
        if told.wait and self._pause:
            self._paused = batch, told.wait
            raise ApprovalRequired(told.wait)
        if not told.ok:
            raise ToolFailed(told.text)  # Unlike `ModelRetry`, this never ends the run.
        return told.text
