"""Episodes that go on by themselves.

The journal queues an episode in the commit that stores its request, an answer or a late result. A
`Runner` gives it a turn: here with `run_locally`, or on Temporal. A turn too many changes nothing.
"""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic

from peaslab.core.errors import InputError
from peaslab.live.driver import Stopped
from peaslab.live.requests import Stored
from peaslab.live.runtime import Runtime
from peaslab.simulation.agent import Agent
from peaslab.simulation.run import Policy

POLL_SECONDS = 0.1
RETRY_SECONDS = 30
"""After a turn that raised."""
LEAST_SECONDS, MOST_SECONDS = 5, 3_600
"""Between tries to settle an unknown outcome. Each wait is as long as the call is old."""

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, runtime: Runtime, policy: Policy | Agent | None = None) -> None:
        self.runtime, self.journal, self.task = runtime, runtime.journal, runtime.task.name
        self._policy = policy

    def queued(self, most: int) -> list[tuple[int, int]]:
        return self.journal.queued(self.task, most)

    def dequeue(self, queued: Sequence[tuple[int, int]]) -> None:
        if queued:
            self.journal.write(lambda transaction: transaction.dequeue(queued))

    def requeue(self) -> None:
        """For when whoever took episodes from the queue may have forgotten them."""
        self.journal.write(lambda transaction: transaction.enqueue_unfinished(self.task))

    def turn(self, number: int) -> float | None:
        """Takes an episode as far as it goes. Gives the seconds until it needs another turn, or
        None if it needs none unless it is queued again."""
        row = self.journal.get(number)
        if row is None or row.task != self.task or row.state.phase == "ended":
            return None
        if self.runtime.run(Stored(row.id), self._policy).ticket is None:
            return None
        state, now = (self.journal.get(number) or row).state, self.journal.clock()
        if state.phase == "asking" and state.question:
            return max(state.question.expires_at - now, 1) / 1000
        if state.action and self.runtime.can_settle(state.action.name):
            return min(max((now - state.sent_at) / 1000, LEAST_SECONDS), MOST_SECONDS)
        return None


def run_locally(runner: Runner, concurrency: int, stop: threading.Event) -> None:
    """Until `stop` is set. Its timers are only in memory, so it starts by requeueing."""
    due: dict[int, float] = {}
    running: dict[int, Future[float | None]] = {}
    woken, is_new = threading.Event(), True

    def turn(number: int) -> float | None:
        try:
            return runner.turn(number)
        except Stopped:
            return None
        except Exception as error:
            log.error("episode %s: %s", number, error)
            return RETRY_SECONDS

    with ThreadPoolExecutor(concurrency) as pool:
        while not stop.is_set():
            woken.clear()
            for number in [number for number, future in running.items() if future.done()]:
                if (wait := running.pop(number).result()) is not None:
                    due[number] = monotonic() + wait
            room, queued = 2 * concurrency - len(running), []
            try:
                if is_new:
                    runner.requeue()
                    is_new = False
                if room > 0:
                    queued = [q for q in runner.queued(room + len(running)) if q[0] not in running]
                    runner.dequeue(queued)
            except InputError as error:
                log.error("%s", error)
                stop.wait(LEAST_SECONDS)
            now = monotonic()
            for number in {*dict(queued), *(number for number, at in due.items() if at <= now)}:
                due.pop(number, None)
                running[number] = pool.submit(turn, number)
                running[number].add_done_callback(lambda _: woken.set())
            woken.wait(POLL_SECONDS)
        runner.runtime.stop()
