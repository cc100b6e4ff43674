"""A session's actions in LangGraph: as tools, and as a node that runs them and can pause."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NoReturn

from peaslab.connect.toolbox import Told, Toolbox
from peaslab.core.errors import needs
from peaslab.core.schemas import ToolSchema
from peaslab.live.session import Session
from peaslab.policies.chat import unfinished

with needs("langgraph"):
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.runnables import Runnable, RunnableLambda
    from langchain_core.tools import BaseTool, StructuredTool, ToolException
    from langgraph.prebuilt import ToolRuntime
    from langgraph.runtime import ExecutionInfo, get_runtime
    from langgraph.types import interrupt

# Each provider has its own words for a reply that ran out of tokens.
_WHY_IT_ENDED = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = ("length", "max_tokens", "model_context_window_exceeded", "incomplete")


def guarded_tools(session: Session) -> list[BaseTool]:
    """For `bind_tools`, and for a `ToolNode` that has other tools too.

    There they never pause. A `ToolNode` replays its calls in no fixed order, so a sibling could
    overtake the call that a person has approved, and void the approval.
    """
    box = Toolbox(session)
    return [_tool(box, schema) for schema in box.schemas]


def guarded_node(session: Session) -> Runnable[Any, dict[str, list[ToolMessage]]]:
    """In place of a `ToolNode`. It submits each call of the model's last message in order, the
    unreadable and the unknown too, and interrupts the graph at one that needs a person."""
    box = Toolbox(session)

    def run(state: Any) -> dict[str, list[ToolMessage]]:
        answers = []
        for call, name, args, place in _calls(state):
            answers.append(_answer(call, box.call(name, args, place)))
        return {"messages": answers}

    async def arun(state: Any) -> dict[str, list[ToolMessage]]:
        answers = []
        for call, name, args, place in _calls(state):
            answers.append(_answer(call, await box.acall(name, args, place)))
        return {"messages": answers}

    return RunnableLambda(run, arun, name="tools")


def route(state: Any) -> Literal["tools", "__end__"]:
    """`tools_condition`, except that a call with unreadable arguments counts as a call."""
    message = _last_reply(state)
    return "tools" if message.tool_calls or message.invalid_tool_calls else "__end__"


class _RawTool(StructuredTool):
    def _parse_input(self, tool_input: Any, tool_call_id: str | None) -> dict[str, Any]:
        """Keeps the model's arguments in one piece. As keywords, LangChain would take some of
        them, such as `config`, for its own."""
        args = dict(tool_input)
        injected = isinstance(args.get("peas_runtime"), ToolRuntime)
        return {"arguments": args, "peas_runtime": args.pop("peas_runtime") if injected else None}


def _tool(box: Toolbox, schema: ToolSchema) -> BaseTool:
    def run(arguments: Any, peas_runtime: ToolRuntime) -> str:
        return _text(box.call(schema.name, *_in_node(arguments, peas_runtime)))

    async def arun(arguments: Any, peas_runtime: ToolRuntime) -> str:
        return _text(await box.acall(schema.name, *_in_node(arguments, peas_runtime)))

    return _RawTool(
        name=schema.name,
        description=schema.description,
        args_schema=schema.input_schema,
        func=run,
        coroutine=arun,
        handle_tool_error=True,
    )


def _text(told: Told) -> str:
    if not told.ok:
        raise ToolException(told.text)
    return told.text


def _in_node(args: Any, runtime: ToolRuntime | None) -> tuple[Any, object]:
    """A call's arguments and its place, from what a `ToolNode` says of it."""
    if runtime is None:
        return args, None
    message, id = _last_reply(runtime.state), runtime.tool_call_id
    if (cut := _cut_off(message)) and cut["id"] == id:
        args = unfinished(args)
    turn = _turn(message, runtime.execution_info)
    return args, [turn, id] if turn else None


def _calls(state: Any) -> Iterator[tuple[Mapping[str, Any], str, Any, object]]:
    message = _last_reply(state)
    turn = _turn(message, get_runtime().execution_info)
    calls: list[Mapping[str, Any]] = [*message.tool_calls, *message.invalid_tool_calls]
    for index, call in enumerate(calls):
        args = unfinished(call["args"]) if call is _cut_off(message) else call["args"]
        yield call, call["name"] or "", args, [turn, index, call["id"]]


def _cut_off(message: AIMessage) -> Mapping[str, Any] | None:
    """The call that LangChain may have completed, as it does when it streams."""
    why = (str(message.response_metadata.get(key)).lower() for key in _WHY_IT_ENDED)
    return (
        message.tool_calls[-1] if message.tool_calls and any(w in _CUT_OFF for w in why) else None
    )


def _turn(message: AIMessage, execution: ExecutionInfo | None) -> str | None:
    """The message's id is the better name: an edit of the graph's state changes the task's."""
    return message.id or (execution.task_id if execution else None)


def _last_reply(state: Any) -> AIMessage:
    if isinstance(state, Mapping):
        messages = state.get("messages", ())
    else:
        messages = state if isinstance(state, list) else getattr(state, "messages", ())
    return next((m for m in reversed(messages) if isinstance(m, AIMessage)), AIMessage(""))


def _answer(call: Mapping[str, Any], told: Told) -> ToolMessage:
    if told.wait:
        _pause(told.wait)
    status = "success" if told.ok else "error"
    return ToolMessage(told.text, tool_call_id=call["id"] or "", name=call["name"], status=status)


def _pause(wait: dict[str, str]) -> NoReturn:
    # `interrupt` first hands back each value that the graph was resumed with. None is an approval.
    while True:
        interrupt(wait)
