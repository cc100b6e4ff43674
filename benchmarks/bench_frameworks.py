"""What each adapter adds to a call, against the same tool unguarded in the same framework.

A model with no delay makes one call in each of its replies, and the whole run is timed. So both
sides include the framework's own turn.
"""

import asyncio
import json
import os
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from harness import ENV, HERE, Row

from peaslab import Allow, Deny, Limit, Once, Read, Task
from peaslab.live import Runtime

CALLS = 10  # In one run. The frameworks slow down as a conversation grows.


class Lookup(Read):
    order: str


class Refund(Once):
    order: str


def ours(request, action: Lookup | Refund):
    return Allow() if action.order.startswith("A-") else Deny("not-ours")


def once_each(request, refund: Refund):
    return Limit(key=f"{request.id}/{refund.order}", cap=1)


TASK = Task(name="orders", actions=[Lookup, Refund], guards=[ours, once_each])
called = []


def lookup(order: str) -> dict:
    """Read an order."""
    called.append(order)
    return {"order": order, "paid": 100}


def refund(order: str) -> None:
    """Pay an order back."""
    called.append(order)


TOOLS = {f.__name__: lambda call, f=f: f(call.args.order) for f in (lookup, refund)}
ORDERS = [f"A-{number}" for number in range(CALLS)]


def langgraph(session, name, node=False):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    from peaslab.connect.langgraph import guarded_node, guarded_tools, route

    calls = ([{"name": name, "args": {"order": order}, "id": order}] for order in ORDERS)
    tools = ToolNode(guarded_tools(session) if session else [lookup, refund])
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda _: {"messages": AIMessage("", tool_calls=next(calls, []))})
    builder.add_node("tools", guarded_node(session) if session and node else tools)
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", route).compile()
    return lambda _: graph.invoke({"messages": "Go."})


def openai_agents(session, name):
    from agents import Agent, Runner, function_tool, set_tracing_disabled
    from agents.testing import ScriptedModel, assistant_message, function_call

    from peaslab.connect.openai_agents import guarded_tools

    set_tracing_disabled(True)
    calls = [[function_call(name, json.dumps({"order": o}), call_id=o)] for o in ORDERS]
    tools = guarded_tools(session) if session else [function_tool(lookup), function_tool(refund)]
    agent = Agent("clerk", model=ScriptedModel([*calls, [assistant_message("Done.")]]), tools=tools)
    return lambda loop: loop.run(Runner.run(agent, "Go.", max_turns=CALLS + 1))


def pydantic_ai(session, name):
    from pydantic_ai import Agent, FunctionToolset, RequestUsage
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from peaslab.connect.pydantic_ai import guarded_tools

    calls = (ToolCallPart(name, json.dumps({"order": order})) for order in ORDERS)

    async def model(messages, info):
        usage = RequestUsage(input_tokens=1, output_tokens=1)  # Or else it would estimate them.
        return ModelResponse([next(calls, TextPart("Done."))], usage=usage)

    tools = guarded_tools(session) if session else FunctionToolset([lookup, refund])
    agent = Agent(FunctionModel(model), toolsets=[tools])
    return lambda loop: loop.run(agent.run("Go."))


def seconds_a_call(framework, session, name, loop):
    run = framework(session, name)
    called.clear()
    start = perf_counter()
    run(loop)
    seconds = perf_counter() - start
    assert called == ORDERS, "wrong answer"
    assert not session or len(session.resume().trace) == CALLS, "a call was not journalled"
    return seconds / CALLS


def one_round(framework, name, runs):
    """Each side's median. They take turns, so that a busy spell hits them alike."""
    with (
        TemporaryDirectory(dir=HERE) as folder,  # Not /tmp, which may be no disk.
        Runtime(TASK, TOOLS, Path(folder) / "peas.db") as runtime,
        asyncio.Runner() as loop,
    ):
        sides = ((runtime.open({"id": str(number)}), None) for number in range(runs))
        times = [[seconds_a_call(framework, side, name, loop) for side in pair] for pair in sides]
    return [median(side) for side in zip(*times, strict=True)]


def measure(bench):
    os.environ.update(ENV)  # No tracing.
    for label, framework in [
        ("LangGraph's ToolNode", langgraph),
        ("LangGraph, with guarded_node", partial(langgraph, node=True)),
        ("OpenAI Agents", openai_agents),
        ("Pydantic AI", pydantic_ai),
    ]:
        for kind, name in [("read", "lookup"), ("write", "refund")]:
            rounds = [one_round(framework, name, bench.size(20)) for _ in range(bench.rounds)]
            us, them = map(min, zip(*rounds, strict=True))
            yield Row(
                f"A {kind} in {label}",
                f"{us * 1000:.2f} ms",
                f"{them * 1000:.2f} ms (unguarded)",
                f"{(us - them) * 1000:+.2f} ms",
            )
    yield gymnasium_step(bench)


def gymnasium_step(bench):
    from peaslab.connect.gymnasium import TaskEnv

    env, steps = TaskEnv("freshness"), bench.size(20_000)

    def rate():
        env.reset(seed=0)
        actions = env.np_random.integers(env.action_space.n, size=steps)
        start = perf_counter()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return steps / (perf_counter() - start)

    best = max(rate() for _ in range(bench.rounds))
    return Row("Gymnasium steps a second, with resets", f"{best:,.0f}")
