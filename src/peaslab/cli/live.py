"""`peas live`"""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import Queue
from typing import Any

import click

from peaslab.cli import options, service
from peaslab.cli.terminal import Exit, json_lines, progress, say, table
from peaslab.cli.traces import show_result
from peaslab.core.values import to_json
from peaslab.files.rows import Row
from peaslab.live.requests import RequestError, read_requests
from peaslab.live.result import LiveResult
from peaslab.live.runtime import Runtime
from peaslab.live.states import typed_parts

SHOWN = 10


@click.command("live")
@service.setup(concurrency=1)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@options.as_json
def command(setup: service.Setup, files: Sequence[str], as_json: bool) -> Exit:
    """Run requests against real tools, with a durable journal.

    FILE is JSON, JSON Lines or CSV, or - for stdin. A request that the journal knows is resumed,
    or its stored result is given. With no FILE, every unfinished episode of the task is resumed.
    """
    task = setup.task()
    endings = Counter[tuple[str, str]]()

    def show(result: LiveResult) -> None:
        endings[result.status, result.reason] += 1
        if as_json:
            out.write(to_json(result.fields()) + b"\n")
            out.flush()
        elif endings.total() <= SHOWN:
            bar.hide()
            if endings.total() > 1:
                say()
            row = runtime.journal.find(task.name, result.id)
            show_result(task, result, (), row and [*typed_parts(task, row.state, result.trace)])
        if not (as_json and out.isatty()):
            bar.update(0, f"{endings.total():,} episodes")

    with json_lines(as_json) as out, setup.open(task) as (runtime, policy), progress() as bar:
        _run_all(runtime, _jobs(runtime, files, policy), setup.concurrency, show)

    waiting = sum(count for (status, _), count in endings.items() if status == "waiting")
    if not as_json:
        if endings.total() != 1:
            say()
            say(f"{endings.total():,} episodes", bold=True)
            table([], [[f"{count:,}", *ending] for ending, count in endings.most_common()])
        if waiting:
            say(f"{waiting:,} waiting for a person: see `peas inbox`, and then run this again.")
    return Exit.PERSON_NEEDED if waiting else Exit.OK


def _jobs(
    runtime: Runtime, files: Sequence[str], policy: Any
) -> Iterator[Callable[[], LiveResult]]:
    def run(request: Any, row: Row | None = None) -> LiveResult:
        try:
            return runtime.run(request, policy)
        except RequestError as error:
            raise row.error(error) if row else error from None

    if not files:
        yield from (partial(run, request) for request in runtime.unfinished())
    for row, request in read_requests(runtime.task, runtime.journal, files):
        yield partial(run, request, row)


def _run_all(
    runtime: Runtime,
    jobs: Iterator[Callable[[], LiveResult]],
    concurrency: int,
    show: Callable[[LiveResult], None],
) -> None:
    """Shows results in input order. After an error or Ctrl-C, calls under way are seen out."""
    started: Queue[Future[LiveResult] | None] = Queue(concurrency * 4)
    pool = ThreadPoolExecutor(concurrency)

    def feed(stdin: object) -> None:
        """On its own thread, so that a slow pipe holds up no result. It holds on to `stdin`, since
        Python aborts if it comes to close that at exit while a thread is still reading."""
        last: Future[LiveResult] | None = None
        try:
            for job in jobs:
                started.put(pool.submit(job))
        except BaseException as error:
            last = Future()
            last.set_exception(error)
        started.put(last)

    threading.Thread(target=feed, args=[sys.stdin], daemon=True).start()
    try:
        while future := started.get():
            show(future.result())
    except KeyboardInterrupt:
        runtime.stop()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C is a crash, which is safe.
        click.echo("\nStopping once the calls under way are recorded.", err=True)
        raise
    finally:
        runtime.stop()
        pool.shutdown(cancel_futures=True)
