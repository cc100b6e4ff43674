"""`peas serve`"""

import asyncio
import getpass
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import click

from peaslab.cli import service
from peaslab.connect.serving import listen, until_signal
from peaslab.core.errors import needs
from peaslab.live.journal import Journal
from peaslab.live.queue import Runner, run_locally
from peaslab.live.requests import require_id
from peaslab.live.tokens import NAME, Tokens


@click.command("serve")
@service.setup(concurrency=16, required=False)
@click.option(
    "--http",
    callback=service.address,
    default="8080",
    show_default=True,
    metavar="[HOST:]PORT",
    help="Where to listen: on 127.0.0.1 unless HOST is given.",
)
@service.hosts
def command(setup: service.Setup, http: tuple[str, int], hosts: Sequence[str]) -> None:
    """Serve the inbox to browsers, and as a JSON API.

    With TASK, it also takes requests. With --tools as well, it runs them, and carries an episode
    on once it is answered; without, that is left to `peas worker`.
    """
    if setup.tools and not setup.spec:
        raise click.UsageError("--tools needs TASK")
    if setup.policy_spec and not setup.tools:
        raise click.UsageError("--policy needs --tools")
    with needs("serve"):
        import uvicorn

        from peaslab.web.app import application
        from peaslab.web.desk import Desk

    task = setup.task() if setup.spec else None
    if task:
        require_id(task)
    service.log_to_stderr()
    host, port = http
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        runner = Runner(*stack.enter_context(setup.open(task))) if task and setup.tools else None
        journal = stack.enter_context(Journal(setup.journal))
        app = application(Desk(journal, task), [host, *hosts])
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", lifespan="off")
        name = "127.0.0.1" if host in ("0.0.0.0", "[::]") else host
        _greet(f"http://{name}:{listener.getsockname()[1]}", Tokens(journal))

        async def serve() -> None:
            stop = threading.Event()
            jobs = [uvicorn.Server(config).serve([listener])]
            if runner:
                jobs.append(asyncio.to_thread(run_locally, runner, setup.concurrency, stop))
            try:
                await asyncio.gather(*jobs)
            finally:
                stop.set()

        asyncio.run(until_signal(serve()))


def _greet(url: str, tokens: Tokens) -> None:
    lines = [f"Serving {url} for {tokens.journal.name}"]
    if not any(token.role == "reviewer" and token.kind != "link" for token in tokens.all()):
        name = "reviewer"
        with suppress(KeyError, OSError):
            name = getpass.getuser()
        if not NAME.fullmatch(name) or any(
            t.name == name for t in tokens.all() if t.kind != "link"
        ):
            name = f"reviewer-{tokens.journal.id}"
        lines.append(f"Sign in as {name}, within the hour: {url}/sign-in?code={tokens.link(name)}")
    click.echo("\n".join(lines), err=True)
