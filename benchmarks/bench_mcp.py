"""The round trip of a read through `peas mcp`, against a server on the SDK alone."""

import asyncio
import shlex
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from harness import HERE, PEAS, Row, goal, output
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from peaslab.live import Inbox

BARE = [sys.executable, str(HERE / "programs" / "mcp_bare.py")]
TASK = str(HERE / "programs" / "mcp_task.py")
TURNS = 10


async def connect(stack, command, token):
    if token is None:
        client = Client(StdioServerParameters(command=command[0], args=command[1:]))
    else:
        server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        client = Client(server.stderr.readline().split()[1], auth=BearerAuth(token))
    return await stack.enter_async_context(client)


async def round_trips(commands, token, calls):
    """Each side's median. They take short turns, so that a busy spell hits them alike."""
    async with AsyncExitStack() as stack:
        sides = [(await connect(stack, command, token), []) for command in commands]
        for _ in range(TURNS):
            for client, times in sides:
                for number in range(calls):
                    start = perf_counter()
                    result = await client.call_tool("lookup", {"order": f"A-{number}"})
                    times.append(perf_counter() - start)
                    found = result.structured_content["result"]
                    assert found == {"order": f"A-{number}", "paid": 100}, "wrong answer"
    return [median(times) for _, times in sides]


def one_round(options, bare, calls):
    with TemporaryDirectory(dir=HERE) as folder:  # Not /tmp, which may be no disk.
        journal = str(Path(folder) / "peas.db")
        token = None
        if "--http" in options:
            token = output(PEAS, "token", "create", "bench", "--journal", journal).strip()
        ours = [str(PEAS), "mcp", TASK, "--journal", journal, *options]
        medians = asyncio.run(round_trips([ours, [*BARE, bare]], token, calls))
        with Inbox(journal) as inbox:
            (row,) = inbox.journal.episodes()
            assert len(inbox.history(row)[0]) == TURNS * calls, "a call was not journalled"
    return medians


def measure(bench):
    for where, options, bare, peer in [
        ("stdio", ["--tools", TASK], "stdio", "server"),
        ("HTTP", ["--tools", TASK, "--http", "0"], "http", "server, with no token"),
        ("stdio, to an upstream", ["--upstream", shlex.join(BARE)], "proxy", "proxy"),
    ]:
        rounds = [one_round(options, bare, bench.size(100)) for _ in range(bench.rounds)]
        us, them = map(min, zip(*rounds, strict=True))
        yield Row(
            f"An MCP read over {where}",
            f"{us * 1000:.2f} ms",
            f"{them * 1000:.2f} ms (a bare SDK {peer})",
            f"{us / them - 1:+.0%}",
            goal("Under +25%", us / them < 1.25),
        )
