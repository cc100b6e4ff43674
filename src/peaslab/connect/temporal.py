"""Episodes on Temporal, which queues their turns, keeps their timers and replaces dead workers.

The journal stays the only truth. All that Temporal is told of an episode is its number there and
how long to wait, and whatever a repeated activity does, the journal has already ruled on.
"""

import asyncio
import logging
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from peaslab.core.errors import InputError
from peaslab.live.driver import Stopped
from peaslab.live.queue import POLL_SECONDS, RETRY_SECONDS, Runner

T = TypeVar("T")

DEFAULT_ADDRESS = "localhost:7233"
HEARTBEAT = timedelta(seconds=6)
"""A worker that is silent for this long has its episodes given to another."""
KEEPER_SECONDS = 30
BATCH = 32

_ACTIVITY: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=7),  # Tools and policies have deadlines of their own.
    "heartbeat_timeout": HEARTBEAT,
    "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=RETRY_SECONDS)),
}

log = logging.getLogger(__name__)


@workflow.defn(name="peaslab.episode")
class Episode:
    """Turns and the waits between them. With no timer to keep, it ends; a `wake` starts another."""

    woken = False

    @workflow.signal
    def wake(self) -> None:
        self.woken = True

    @workflow.run
    async def run(self, number: int) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self.woken = False
            wait = await workflow.execute_activity("peaslab.turn", number, **_ACTIVITY)
            if wait is None and not self.woken:
                return
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self.woken, timeout=wait)
        workflow.continue_as_new(number)


@workflow.defn(name="peaslab.keeper")
class Keeper:
    """It never ends. So if it has to be started, this Temporal is new or has lost its data."""

    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity("peaslab.requeue", **_ACTIVITY)
        await workflow.wait_condition(lambda: False)


async def connect(address: str | None) -> Client:
    """The namespace, TLS and an API key come from Temporal's own variables and file."""
    settings = ClientConfig.load_client_connect_config()
    target = settings["target_host"] = address or settings.get("target_host") or DEFAULT_ADDRESS
    try:
        return await Client.connect(**settings)
    except (RuntimeError, ValueError):
        raise InputError(
            f"cannot reach Temporal at {target}; start one with `temporal server start-dev`, "
            "or give --temporal HOST:PORT"
        ) from None


def queue_name(runner: Runner) -> str:
    return f"peaslab/{runner.journal.id}/{runner.task}"


async def work(client: Client, runner: Runner, concurrency: int) -> None:
    """Until it is cancelled. Calls under way are then recorded, and their episodes handed back."""
    pool = ThreadPoolExecutor(concurrency)

    async def in_thread(job: Callable[..., T], *args: int) -> T:
        running = asyncio.wrap_future(pool.submit(job, *args))
        while (await asyncio.wait([running], timeout=HEARTBEAT.total_seconds() / 4))[1]:
            activity.heartbeat()
        try:
            return running.result()
        except Exception as error:
            if not isinstance(error, Stopped):
                log.error("%s: %s", activity.info().workflow_id, error)
            kind = type(error).__name__
        # Outside the handler and without its words, which may quote a request.
        raise ApplicationError("see the worker's log", type=kind)

    @activity.defn(name="peaslab.turn")
    async def turn(number: int) -> float | None:
        return await in_thread(runner.turn, number)

    @activity.defn(name="peaslab.requeue")
    async def requeue() -> None:
        await in_thread(runner.requeue)

    worker = Worker(
        client,
        task_queue=queue_name(runner),
        workflows=[Episode, Keeper],
        activities=[turn, requeue],
        workflow_runner=UnsandboxedWorkflowRunner(),  # It would import peaslab for every episode.
        max_concurrent_activities=concurrency,
        max_cached_workflows=0,  # Histories are tiny, and so no episode is tied to a worker.
        graceful_shutdown_timeout=timedelta(days=1),
    )
    with pool:
        try:
            async with worker:
                try:
                    await _relay(client, runner)
                finally:
                    runner.runtime.stop()
        except RuntimeError as error:
            raise InputError(f"Temporal refused this worker: {error.__cause__ or error}") from None


async def _relay(client: Client, runner: Runner) -> None:
    """Moves episodes from the journal's queue to Temporal's. A crash can only repeat a move."""
    queue, loop, keeper_due = queue_name(runner), asyncio.get_running_loop(), 0.0

    async def start(kind: str, name: object, *args: int, signal: str | None = None) -> None:
        await client.start_workflow(
            kind,
            args=args,
            id=f"{queue}/{name}",
            task_queue=queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=signal,
        )

    while True:
        try:
            if loop.time() >= keeper_due:
                await start("peaslab.keeper", "keeper")
                keeper_due = loop.time() + KEEPER_SECONDS
            oldest = await asyncio.to_thread(runner.queued, BATCH * BATCH)
            # Every worker does this, so each picks its own.
            picked = random.sample(oldest, min(len(oldest), BATCH))
            await asyncio.gather(
                *(start("peaslab.episode", n, n, signal="wake") for n, _ in picked)
            )
            await asyncio.to_thread(runner.dequeue, picked)
            await asyncio.sleep(0 if len(oldest) > BATCH else POLL_SECONDS)
        except (RPCError, InputError) as error:
            log.error("%s", error)
            await asyncio.sleep(1)
