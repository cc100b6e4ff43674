import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from peaslab.live.journal import Journal
from peaslab.live.tokens import Tokens

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
MODES = {"2025-11-25": "legacy", "2026-07-28": "auto"}


class Agent:
    """The SDK's client, for tests that do one thing after another."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, /, key=None, timeout=None, **args):
        meta = None if key is None else {"idempotencyKey": key}
        call = partial(self.client.call_tool, tool, args, timeout, meta=meta)
        return self.portal.start_task_soon(call)

    def call(self, tool, /, **args):
        return self.start(tool, **args).result()

    def refused(self, tool, /, **args):
        """Why, or None if the call went through."""
        result = self.call(tool, **args)
        return result.structured_content["refusal"]["reason"] if result.is_error else None

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def observe(self):
        found = self.portal.call(self.client.read_resource, "peas://observation")
        return json.loads(found.contents[0].text)


class Host:
    """Starts servers in a folder of their own, which holds the journal."""

    def __init__(self, folder, portal, stack):
        self.folder, self._portal, self._stack = folder, portal, stack
        self.journal = folder / "peas.db"
        self.refunds = [ROOT / "examples/refunds/task.py", "--tools", HERE / "shop.py"]
        self.bank = [HERE / "bank.py", "--tools", HERE / "bank.py"]
        self.upstream = shlex.join([sys.executable, str(HERE / "upstream.py")])

    @cached_property
    def tokens(self):
        return Tokens(self._stack.enter_context(Journal(self.journal)))

    def command(self, *args):
        return [sys.executable, "-m", "peaslab", "mcp", *map(str, args)]

    def stdio(self, *args, revision="2026-07-28"):
        program, *rest = self.command(*args)
        server = StdioServerParameters(
            command=program, args=rest, cwd=self.folder, env=dict(os.environ)
        )
        return self._agent(Client(server, mode=MODES[revision]), revision)

    def http(self, url, token, revision="2026-07-28"):
        return self._agent(Client(url, auth=BearerAuth(token), mode=MODES[revision]), revision)

    def listen(self, *args):
        """The URL of a server that runs until the test ends."""
        command = self.command(*args, "--http", "0")
        server = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True)
        self._stack.enter_context(server)
        self._stack.callback(server.terminate)
        self.server, line = server, server.stderr.readline()
        assert re.fullmatch(r"Serving http://127\.0\.0\.1:\d+/mcp\n", line), line
        return line.split()[1]

    def effects(self):
        """What the tools have really done."""
        path = self.folder / "effects"
        return path.read_text().splitlines() if path.exists() else []

    def write(self, name, *rows):
        (self.folder / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return name

    @contextmanager
    def _agent(self, client, revision):
        with self._portal.wrap_async_context_manager(client):
            assert client.protocol_version == revision
            yield Agent(self._portal, client)


@pytest.fixture
def host(tmp_path):
    with start_blocking_portal() as portal, ExitStack() as stack:
        yield Host(tmp_path, portal, stack)


@pytest.fixture(scope="session")
def node_tool(program):
    """What `make node-tools` installs."""
    return lambda name: program(name, ROOT / ".node_cache/node_modules/.bin")
