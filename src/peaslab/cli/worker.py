"""`peas worker`"""

import asyncio
import logging
from contextlib import suppress

import click

from peaslab.cli import service
from peaslab.connect.serving import until_signal
from peaslab.core.errors import needs
from peaslab.live.queue import Runner


@click.command("worker")
@service.setup(concurrency=16)
@click.option(
    "--temporal",
    metavar="HOST:PORT",
    help="Temporal's address.  [default: $TEMPORAL_ADDRESS, or localhost:7233]",
)
def command(setup: service.Setup, temporal: str | None) -> None:
    """Run a task's queued episodes on Temporal, beside any number of other workers.

    Requests come from `peas inbox submit` or `peas serve`, and answers from either.
    """
    with needs("temporal"):
        from peaslab.connect.temporal import connect, queue_name, work

    async def run(runner: Runner) -> None:
        client = await connect(temporal)
        click.echo(f"Working on {queue_name(runner)}", err=True)
        working = asyncio.create_task(work(client, runner, setup.concurrency))
        await until_signal(working)
        working.cancel()  # This task alone: Temporal's own have to go on until it has shut down.
        with suppress(asyncio.CancelledError):
            await working

    service.log_to_stderr()
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # Turns log their own errors.
    with setup.open(setup.task()) as (runtime, policy):
        asyncio.run(run(Runner(runtime, policy)))
