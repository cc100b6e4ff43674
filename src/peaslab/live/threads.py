"""Runs other people's code on other threads, so that a deadline holds even if that code blocks."""

import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

Late: TypeAlias = "Callable[[Attempt], None] | None"

_caller_loop: "ContextVar[AbstractEventLoop | None]" = ContextVar("caller_loop", default=None)
"""Set by the async API, so that async tools run on the loop that their clients belong to."""
_attempt: "ContextVar[Attempt]" = ContextVar("attempt")


class Attempt:
    """One run of a function on another thread, which the caller may give up on."""

    def __init__(self, work: Callable[[], Any], late: Late, key: str | None) -> None:
        self.work, self.late, self.key, self.context = work, late, key, copy_context()
        self.result: Any = None
        self.error: BaseException | None = None
        self.cancel: Callable[[], object] | None = None
        self._done = threading.Lock()
        self._done.acquire()
        # Whichever of finishing and giving up takes this first decides who handles the result.
        self._claim = threading.Lock()

    def wait(self, seconds: float) -> bool:
        """False if time ran out. Then `late` is called, on the other thread, if it ever ends."""
        try:
            if self._done.acquire(timeout=max(seconds, 0)):
                return True
        except BaseException:  # Ctrl-C. The result is still wanted.
            if not self._claim.acquire(blocking=False) and self.late:
                self.late(self)
            raise
        if not self._claim.acquire(blocking=False):
            return True
        if self.late is None and self.cancel:
            self.cancel()
        return False

    def finish(self) -> None:
        if self._claim.acquire(blocking=False):
            self._done.release()
        elif self.late:
            self.late(self)


class Threads:
    """They are made as needed, so that no call queues, and never hold up an exit."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Attempt | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._settled = threading.Condition(self._lock)
        self._idle = self._awaited = 0
        self._closed = False
        self._running: set[Attempt] = set()
        self._loop: AbstractEventLoop | None = None

    def start(self, work: Callable[[], Any], late: Late = None, key: str | None = None) -> Attempt:
        attempt = Attempt(work, late, key)
        with self._lock:
            if self._idle:
                self._idle -= 1
            else:
                threading.Thread(target=self._serve, daemon=True).start()
            self._awaited += late is not None
            self._running.add(attempt)
        self._queue.put(attempt)
        return attempt

    async def wait_for(self, work: Callable[[], T]) -> T:
        """Awaits blocking work. Cancelling the wait leaves the work to finish."""
        import asyncio

        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def run() -> T:
            _caller_loop.set(loop)
            return work()

        def wake(_: Attempt) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set)

        attempt = self.start(run, wake)
        if not attempt.wait(0):
            await done.wait()
        if attempt.error:
            raise attempt.error
        return attempt.result  # type: ignore[no-any-return]

    def is_running(self, key: str) -> bool:
        with self._lock:
            return key in [attempt.key for attempt in self._running]

    def close(self, seconds: float) -> None:
        """Gives the calls whose late results matter this long to come in."""
        with self._settled:
            self._settled.wait_for(lambda: not self._awaited, seconds)
            for _ in range(self._idle):
                self._queue.put(None)
            self._idle, self._closed = 0, True
            loop, self._loop = self._loop, None
        if loop:
            loop.call_soon_threadsafe(loop.stop)

    def _serve(self) -> None:
        while attempt := self._queue.get():
            try:
                attempt.result = attempt.context.run(self._run, attempt)
            except BaseException as error:
                attempt.error = error
            with self._lock:
                self._running.discard(attempt)
            try:
                attempt.finish()
            finally:
                with self._lock:
                    if self._closed:
                        self._queue.put(None)
                    else:
                        self._idle += 1
                    if attempt.late:
                        self._awaited -= 1
                        self._settled.notify()

    def _run(self, attempt: Attempt) -> Any:
        _attempt.set(attempt)
        return self.complete(attempt.work())

    def complete(self, result: Any) -> Any:
        """Within an attempt: waits for what an async function gave."""
        if not inspect.isawaitable(result):
            return result
        import asyncio

        loop = _caller_loop.get()
        if loop is None or loop.is_closed():  # A cancelled step may outlive its caller's loop.
            loop = self._own_loop()
        future = asyncio.run_coroutine_threadsafe(_outcome(result), loop)
        _attempt.get().cancel = future.cancel
        result, error = future.result()
        if error:
            raise error
        return result

    def _own_loop(self) -> "AbstractEventLoop":
        import asyncio

        def serve(loop: asyncio.AbstractEventLoop) -> None:
            with asyncio.Runner(loop_factory=lambda: loop):  # It cancels what is left, and closes.
                loop.run_forever()

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=serve, args=[self._loop], daemon=True).start()
            return self._loop


async def _outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except SystemExit as error:  # It would stop the loop, and every other tool on it.
        return None, error


class Interruptible:
    """A function that can be stopped from outside, so that an endless loop stops using the CPU."""

    def __init__(self, work: Callable[[], Any], error: type[BaseException]) -> None:
        self._work, self._error = work, error
        self._thread: int | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Any:
        self._thread = threading.get_ident()
        try:
            return self._work()
        finally:
            with self._lock:
                self._thread = None

    def interrupt(self) -> None:
        import ctypes

        with self._lock:
            if self._thread is not None:
                thread, error = ctypes.c_ulong(self._thread), ctypes.py_object(self._error)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
