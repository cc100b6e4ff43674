import asyncio

from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from peaslab.connect.langgraph import guarded_node, guarded_tools, route

CONFIG = {"configurable": {"thread_id": "chat"}}


@tool
def confirm() -> str:
    """Somebody else's tool, which interrupts."""
    interrupt({"ticket": "theirs"})
    return "{}"


def play(session, script, resume, mode="", edit=False, cut=False):
    def model(state):
        raw = [
            {"id": id, "function": {"name": name, "arguments": args}}
            for name, args, id in next(script, [])
        ]
        if cut and raw:  # Streamed, until the tokens ran out.
            chunks = [
                {"id": c["id"], "name": c["function"]["name"], "args": c["function"]["arguments"]}
                for c in raw
            ]
            why = {"finish_reason": "length"}
            return {
                "messages": [AIMessageChunk("", tool_call_chunks=chunks, response_metadata=why)]
            }
        return {"messages": [AIMessage("", additional_kwargs={"tool_calls": raw})]}

    async def run_async():
        async with AsyncSqliteSaver.from_conn_string("graph.db") as saver:
            return await builder.compile(saver).ainvoke(start, CONFIG)

    tools = ToolNode([*guarded_tools(session), confirm])
    builder = StateGraph(MessagesState)
    builder.add_node("model", model)
    builder.add_node("tools", tools if "tools" in mode else guarded_node(session))
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", route)
    start = Command(resume="approve") if resume else {"messages": [("user", "Go.")]}
    if "async" in mode:
        state = asyncio.run(run_async())
    else:
        with SqliteSaver.from_conn_string("graph.db") as saver:
            graph = builder.compile(saver)
            if edit:
                graph.update_state(CONFIG, {"messages": []}, as_node="model")
            state = graph.invoke(start, CONFIG)
    told = [message.content for message in state["messages"] if isinstance(message, ToolMessage)]
    return told, state["__interrupt__"][0].value["ticket"] if "__interrupt__" in state else None
