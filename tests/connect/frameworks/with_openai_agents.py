import asyncio
import json
from pathlib import Path

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from peaslab.connect.openai_agents import guarded_tools, stop_when_waiting

set_tracing_disabled(True)
HISTORY = Path("history.json")


def play(session, script, resume):
    """Here a run that has paused is over. To resume, the model makes the call again."""
    items = json.loads(HISTORY.read_text()) if HISTORY.exists() else []
    replies = [[function_call(name, args, call_id=id) for name, args, id in r] for r in script]
    agent = Agent(
        "clerk",
        model=ScriptedModel([*replies, [assistant_message("Done.")]]),
        tools=guarded_tools(session),
        tool_use_behavior=stop_when_waiting,
    )
    result = asyncio.run(Runner.run(agent, [*items, {"role": "user", "content": "Go."}]))
    items = result.to_input_list()
    HISTORY.write_text(json.dumps(items))
    told = [item["output"] for item in items if item.get("type") == "function_call_output"]
    paused = result.final_output != "Done."
    return told, json.loads(result.final_output)["ticket"] if paused else None
