import asyncio
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelMessagesTypeAdapter
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from peaslab.connect.pydantic_ai import guarded_tools

HISTORY, DEFERRED = Path("history.json"), Path("deferred")


def play(session, script, resume, pause=True, cut=False):
    async def model(messages, info):
        calls = [ToolCallPart(*call) for call in next(script, [])]
        why = "length" if cut and calls else None
        return ModelResponse(calls or [TextPart("Done.")], finish_reason=why)

    agent = Agent(
        FunctionModel(model),
        toolsets=[guarded_tools(session, pause)],
        output_type=[str, DeferredToolRequests],
    )
    history = ModelMessagesTypeAdapter.validate_json(
        HISTORY.read_text() if HISTORY.exists() else "[]"
    )
    if resume:
        yes = DeferredToolResults(approvals=dict.fromkeys(DEFERRED.read_text().split(), True))
        result = asyncio.run(agent.run(message_history=history, deferred_tool_results=yes))
    else:
        result = asyncio.run(agent.run("Go.", message_history=history))
    HISTORY.write_bytes(result.all_messages_json())
    parts = [part for message in result.all_messages() for part in message.parts]
    told = [part.content for part in parts if isinstance(part, ToolReturnPart)]
    if result.output == "Done.":
        return told, None
    ids = [call.tool_call_id for call in result.output.approvals]
    DEFERRED.write_text(" ".join(ids))
    return told, result.output.metadata[ids[0]]["ticket"]
