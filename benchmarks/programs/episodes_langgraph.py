"""A two-node graph, compiled once, with no checkpointer."""

from typing import TypedDict

import workload
from langgraph.graph import END, START, StateGraph


class State(TypedDict, total=False):
    episode: int
    record: dict
    drafts: int


def policy(state: State):
    return "draft" if "record" in state else "lookup"


def lookup(state: State):
    return {"record": {"ok": True, "at": workload.recorded_at_ms(state["episode"])}}


def guarded_draft(state: State):
    record = state["record"]
    fresh = record["ok"] and 0 <= workload.NOW_MS - record["at"] <= workload.MAX_AGE_MS
    return {"drafts": int(fresh)}


builder = StateGraph(State)
builder.add_node("lookup", lookup)
builder.add_node("draft", guarded_draft)
builder.add_conditional_edges(START, policy, ["lookup", "draft"])
builder.add_conditional_edges("lookup", policy, ["lookup", "draft"])
builder.add_edge("draft", END)
graph = builder.compile()

if __name__ == "__main__":
    workload.time_episodes(lambda episode: graph.invoke({"episode": episode})["drafts"])
