"""The two-node graph, with a checkpoint on disk after each node. Then `threads` or `async`."""

import asyncio
import sys

import durable
from episodes_langgraph import builder
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


def config(episode):
    thread = {"thread_id": durable.new_id(episode)}
    return {"configurable": thread, "max_concurrency": durable.AT_ONCE}


def drafts(episode):
    return graph.invoke({"episode": episode}, config(episode), durability="sync")["drafts"]


async def run_async(count):
    async with AsyncSqliteSaver.from_conn_string(str(durable.PATH)) as saver:
        states = await builder.compile(checkpointer=saver).abatch(
            [{"episode": episode} for episode in range(count)],
            [config(episode) for episode in range(count)],
            durability="sync",
        )
    return [state["drafts"] for state in states]


with SqliteSaver.from_conn_string(str(durable.PATH)) as saver:
    saver.setup()
    durable.require_full_sync(saver.conn)
    graph = builder.compile(checkpointer=saver)
    if sys.argv[3:] == ["async"]:
        durable.time_batch(lambda count: asyncio.run(run_async(count)))
    else:
        durable.time_batch(durable.in_threads(drafts))
