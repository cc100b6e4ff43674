"""Stops a policy that does not come back. This is for mistakes: it is no sandbox."""

import signal
import sys
import threading
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from types import FrameType
from typing import Any

from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError
from peaslab.simulation.agent import Halt
from peaslab.simulation.run import Policy, read_policy

DEFAULT_SECONDS = 5.0


@contextmanager
def time_limit(policy: Policy | None, seconds: float = DEFAULT_SECONDS) -> Iterator[Policy]:
    """`policy`, but ending as `policy-timeout` once a call has taken `seconds`. Main thread only.

    One timer ticks for the whole batch, so a call costs a look at the clock and no system call.
    """
    if not seconds > 0:
        raise InputError(f"a policy's time limit must be above 0 seconds, not {seconds}")
    agent, tracer = read_policy(policy), sys.gettrace()
    deadline: float | None = None
    late = ""

    def limited(observation: Any, refusal: Refusal | None) -> Any:
        nonlocal deadline, late
        deadline, late = monotonic() + seconds, ""
        try:
            return (
                agent.function(observation, refusal) if agent.wants else agent.function(observation)
            )
        finally:
            deadline = None
            if late:  # Whatever it made of the interruption, it was late all the same.
                sys.settrace(tracer)
                raise Halt("policy-timeout", late)

    def interrupt(frame: FrameType, event: str, arg: object) -> Any:
        if event == "line":  # A tracer that raises is removed, so it has only this one chance.
            raise Halt("policy-timeout", late)
        return interrupt

    def tick(_: int, frame: FrameType | None) -> None:
        nonlocal late
        if deadline is None or monotonic() < deadline:
            return
        frames = []
        while frame and frame.f_code is not limited.__code__:
            frames.append(frame)
            frame = frame.f_back
        if not frames:
            return
        if late:
            # A bare `except:` swallowed the last one. Raise again on the handler's first line.
            for frame in frames:
                frame.f_trace = interrupt
            sys.settrace(lambda *_: None)
        else:
            own = [f for f in frames if f.f_globals is frames[-1].f_globals][0]  # noqa: RUF015
            place = f"{Path(own.f_code.co_filename).name}, line {own.f_lineno}"
            late = f"no answer within {seconds:g} s ({place})"
        raise Halt("policy-timeout", late)

    with _ticking(tick, min(seconds / 4, 0.1)):
        yield limited


@contextmanager
def _ticking(handler: Callable[[int, FrameType | None], None], every: float) -> Iterator[None]:
    """Runs `handler` in the main thread again and again, even while that thread is busy."""
    if hasattr(signal, "setitimer"):  # A real signal also breaks into sleeps and regex searches.
        previous = signal.signal(signal.SIGALRM, handler)
        timer = signal.setitimer(signal.ITIMER_REAL, every, every)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)
            signal.signal(signal.SIGALRM, previous)
        return

    done = threading.Event()  # A thread cannot: the handler runs once such a call is over.

    def knock() -> None:
        while not done.wait(every):
            interrupt_main(signal.SIGABRT)

    previous = signal.signal(signal.SIGABRT, handler)
    thread = threading.Thread(target=knock, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        signal.signal(signal.SIGABRT, previous)
