"""The two ways to run a task live: hand over a policy, or submit calls from a loop of your own."""

import shlex
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from peaslab.core.episode import Episode
from peaslab.core.errors import InputError
from peaslab.core.plan import Hook
from peaslab.core.task import Task
from peaslab.core.values import convert
from peaslab.live import telemetry
from peaslab.live.driver import Driver, Stopped
from peaslab.live.journal import DEFAULT_PATH, Conflict, Journal, Place
from peaslab.live.records import Entry
from peaslab.live.requests import Stored, read_request, require_id
from peaslab.live.result import LiveResult
from peaslab.live.session import Session
from peaslab.live.source import source_hash
from peaslab.live.threads import Interruptible, Threads
from peaslab.live.tools import Tools
from peaslab.live.tracker import Shared
from peaslab.simulation.agent import Agent, Halt, Usage
from peaslab.simulation.run import Policy, read_policy, turn

TOOL_TIMEOUT = 30.0
LATE_SECONDS = 3.0


class Runtime:
    """A task with its real tools and its journal. Threads may share one. Close it, or use `with`.

    `tools` is a file's path, a module, an object or a mapping, with a function for each action.
    A read or keyed write that gets no reply is sent up to `attempts` times in all, with pauses
    that double from about `backoff` seconds. `clock` gives Unix milliseconds, for tests.
    """

    def __init__(
        self,
        task: Task,
        tools: Any,
        journal: Place = DEFAULT_PATH,
        *,
        tool_timeout: float = TOOL_TIMEOUT,
        attempts: int = 3,
        backoff: float = 0.2,
        policy_timeout: float | None = None,
        clock: Callable[[], int] | None = None,
    ) -> None:
        require_id(task)
        if not (0.001 <= tool_timeout <= 86_400 and 1 <= attempts <= 20 and 0 <= backoff <= 60):
            raise InputError(
                "expected a tool_timeout of 0.001 to 86,400 s, 1 to 20 attempts "
                "and a backoff of 0 to 60 s"
            )
        self._policy_timeout = policy_timeout
        found, source = Tools(task.plan, tools), source_hash(task)
        self.task, self.journal = task, Journal(journal, clock=clock)
        try:
            _require_same_limits(task, self.journal)
            self.journal.attend()
        except BaseException:
            self.journal.close()
            raise
        self._shared = Shared(
            task,
            source,
            self.journal,
            found,
            Threads(),
            round(tool_timeout * 1000),
            attempts,
            backoff,
            threading.Event(),
            telemetry.find(task.plan),
        )

    def run(self, request: Any, policy: Policy | Agent | None = None) -> LiveResult:
        """Runs until the episode ends or needs a person. For a request that the journal knows,
        this resumes the episode or returns its stored result."""
        return self._run(request, policy, lambda: False)

    def open(self, request: Any, id: str | None = None, owner: str = "") -> Session:
        """Starts an episode whose calls you submit, or picks it up where the journal has it.

        The episode is named after its request, unless `id` names a further one for that request.
        `owner` says whose it is: a reviewer of that name cannot approve it.
        """
        return Session(Driver(self._shared, self._request(request), True, id, owner))

    async def arun(self, request: Any, policy: Policy | Agent | None = None) -> LiveResult:
        """If this is cancelled, the step under way runs to its end, and no other starts."""
        over = threading.Event()
        run = partial(self._run, request, policy, over.is_set)
        try:
            return await self._shared.threads.wait_for(run)
        finally:
            over.set()

    async def aopen(self, request: Any) -> Session:
        return await self._shared.threads.wait_for(partial(self.open, request))

    def can_settle(self, action: str) -> bool:
        """Whether running again might settle an unknown call to this, with no person."""
        actuator = self.task.plan.by_name.get(action)
        return (
            bool(actuator and actuator.effect == "keyed")
            or action in self._shared.tools.reconcilers
        )

    def unfinished(self) -> Iterator[Any]:
        """The requests of this task's episodes that have not ended, as stored."""
        for row in self.journal.unfinished(("ready", "calling", "asking", "unknown")):
            if row.task == self.task.name:
                yield Stored(row.id)

    def stop(self) -> None:
        """Lets the calls under way finish, and starts no more. Each `run` raises `Stopped`."""
        self._shared.stopping.set()

    def close(self) -> None:
        self.stop()
        self._shared.threads.close(LATE_SECONDS)
        self.journal.close()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Runtime":
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)  # The calls that it waits for may need this loop.

    def _run(
        self, request: Any, policy: Policy | Agent | None, cancelled: Callable[[], bool]
    ) -> LiveResult:
        driver = Driver(self._shared, self._request(request))
        if driver.state.hosted:
            return Session(driver).resume()
        if isinstance(policy, Agent):
            drive = partial(self._play, policy)
        else:
            drive = partial(self._drive, self._agent(policy or self.task.policy))
        with self._shared.telemetry.episode(driver):
            while True:
                try:
                    return drive(driver, cancelled)
                except Conflict:
                    driver.load()

    def _play(self, agent: Agent, driver: Driver, cancelled: Callable[[], bool]) -> LiveResult:
        spent = [entry.result for entry in driver.entries() if entry.kind == "spent"]
        noted = convert(spent[-1], Usage) if spent else Usage()
        player = agent.join(driver.id, noted)

        def note_spending() -> None:  # At once, so that no crash or wait renews a budget.
            nonlocal noted
            if player.usage.requests > noted.requests:
                noted = player.usage
                driver.note(Entry("spent", self.journal.clock(), result=noted))

        try:
            return self._drive(read_policy(player), driver, cancelled, note_spending)
        finally:
            player.leave((driver.episode, driver.entries()))

    def _drive(
        self,
        agent: Hook,
        driver: Driver,
        cancelled: Callable[[], bool],
        answered: Callable[[], None] = lambda: None,
    ) -> LiveResult:
        def stop_if_told() -> None:
            if self._shared.stopping.is_set() or cancelled():
                driver.flush()
                raise Stopped

        def propose(_: object, episode: Episode, seen: Any, proposal: object, *__: Any) -> Episode:
            answered()
            stop_if_told()  # A policy can think for a long time.
            driver.propose(seen, proposal)  # With the time as it is now, too.
            return episode

        while True:
            driver.advance()
            episode = driver.episode
            if episode.phase != "ready" or driver.state.hosted:
                driver.flush()
                return driver.result()
            stop_if_told()
            after = turn(self.task.plan, episode, agent, self.journal.clock(), None, propose)
            if after.end:
                driver.halt(after.end.reason, after.end.message)

    def _agent(self, policy: Policy | None) -> Hook:
        agent = read_policy(policy)
        if self._policy_timeout is None:
            return agent
        return replace(agent, function=partial(self._in_time, agent.function))

    def _in_time(self, policy: Policy, *args: Any) -> Any:
        """Signals reach only the main thread, so here the policy gets a thread of its own."""
        seconds = self._policy_timeout or 0
        work = Interruptible(partial(policy, *args), Halt)
        attempt = self._shared.threads.start(work)
        if not attempt.wait(seconds):
            work.interrupt()
            raise Halt("policy-timeout", f"no answer within {seconds:g} s")
        if attempt.error:
            raise attempt.error
        return attempt.result

    def _request(self, request: Any) -> Any:
        if self._shared.stopping.is_set():
            raise Stopped
        if type(request) is Stored:
            return request
        return read_request(self.task, request)


def _require_same_limits(task: Task, journal: Journal) -> None:
    """Totals are kept by a guard's name, so renaming one would quietly start its limit anew."""
    if gone := journal.limiting_guards(task.name) - {guard.name for guard in task.plan.guards}:
        command = shlex.join(["peas", "journal", "move-limit", task.name, min(gone)])
        raise InputError(
            f"{journal.name} has amounts under the guard {min(gone)!r}, which the task no longer "
            f"has; run `{command}` with --to NEW-NAME, or with --forget"
        )
