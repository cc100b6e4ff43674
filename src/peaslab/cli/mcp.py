"""`peas mcp`"""

import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from peaslab.cli import options, service
from peaslab.cli.terminal import say
from peaslab.core.errors import InputError, needs
from peaslab.core.task import Request, Task
from peaslab.files.code import load_task
from peaslab.live import telemetry
from peaslab.live.runtime import TOOL_TIMEOUT, Runtime
from peaslab.live.tokens import Tokens

NO_STEP_LIMIT = 10**15


@click.command("mcp")
@options.task
@click.option("--request", metavar="FILE", help="The request; over HTTP, one for each token.")
@click.option("--tools", metavar="FILE.py", help="A function for each action.")
@click.option(
    "--upstream", metavar="COMMAND|URL", help="An MCP server to forward the allowed calls to."
)
@click.option("--draft", is_flag=True, help="Write TASK from the upstream's tools, and exit.")
@click.option(
    "--trust-read-only",
    is_flag=True,
    help="With --draft: allow the tools that the upstream says only read.",
)
@click.option(
    "--http",
    callback=service.address,
    metavar="[HOST:]PORT",
    help="Serve HTTP, on 127.0.0.1 unless HOST is given. Clients need a token.",
)
@service.hosts
@options.journal
@options.settings
@options.max_steps
@options.tool_timeout(default=TOOL_TIMEOUT)
def command(
    spec: str,
    request: str | None,
    tools: str | None,
    upstream: str | None,
    draft: bool,
    trust_read_only: bool,
    http: tuple[str, int] | None,
    hosts: Sequence[str],
    journal: str,
    settings: dict[str, str],
    max_steps: int | None,
    tool_timeout: float,
) -> None:
    """Serve a task's actions to an MCP client, on stdio or HTTP.

    The tools are the functions in --tools, or those of the MCP server at --upstream.
    """
    for wrong, complaint in [
        (draft and upstream is None, "--draft needs --upstream"),
        ((tools is None) == (upstream is None), "give either --tools or --upstream"),
        (trust_read_only and not draft, "--trust-read-only needs --draft"),
        (hosts and not http, "--allow-host needs --http"),
        (request == "-", "--request must be a file"),
    ]:
        if wrong:
            raise click.UsageError(complaint)
    import asyncio

    from peaslab.connect.serving import until_signal

    with needs("mcp"):
        from peaslab.connect.mcp.server import Gateway
        from peaslab.connect.mcp.transports import serve_http, serve_stdio
        from peaslab.connect.mcp.upstream import Upstream

    async def serve(task: Task) -> None:
        async with AsyncExitStack() as stack:
            stack.enter_context(telemetry.exporting())
            source: Any = tools
            if upstream is not None:
                source = (await stack.enter_async_context(Upstream(upstream))).tools(task)
            runtime = Runtime(task, source, journal, tool_timeout=tool_timeout)
            await stack.enter_async_context(runtime)
            gateway = Gateway(runtime, request, by_token=bool(http), forwards=tools is None)
            stack.push_async_callback(gateway.close)
            if http:
                serving = serve_http(gateway.server, *http, hosts, Tokens(runtime.journal))
            else:
                serving = serve_stdio(gateway.server)
            signal = await until_signal(serving)
        if signal:  # All is recorded and closed, but the SDK's wait for stdin cannot be cancelled.
            os._exit(128 + signal)

    service.log_to_stderr()
    if draft and upstream is not None:
        return asyncio.run(_draft(Path(spec), upstream, trust_read_only))
    task = load_task(spec, settings, max_steps)
    if max_steps is None and (request is None or task.request is Request):  # No job to finish.
        task = replace(task, max_steps=NO_STEP_LIMIT)
    return asyncio.run(serve(task))


async def _draft(path: Path, target: str, trust_read_only: bool) -> None:
    from peaslab.connect.mcp.draft import draft
    from peaslab.connect.mcp.upstream import Upstream

    if path.suffix != ".py" or path.exists():
        raise InputError(f"{path}: --draft writes a new file; give a .py path that does not exist")
    async with Upstream(target) as upstream:
        tools = upstream.listed
    if not tools:
        raise InputError("the upstream has no tools")
    name = path.resolve().parent.name if path.stem == "task" else path.stem
    source = draft(name, tools, trust_read_only)
    with path.open("x", encoding="utf-8") as file:
        file.write(source)
    say(f"Wrote {path}, with an action for each tool. Those marked Unreviewed are denied.")
