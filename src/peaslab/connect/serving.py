"""What the servers share: where they listen, whom they answer to, and how they stop."""

import asyncio
import signal
import socket
from collections.abc import Awaitable

from peaslab.core.boundary import MAX_ARGUMENT_BYTES
from peaslab.core.errors import InputError

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
MAX_BODY_BYTES = 2 * MAX_ARGUMENT_BYTES


async def until_signal(serving: Awaitable[None]) -> int:
    """The signal that came, or 0 if `serving` ended by itself. A second one kills the process."""
    loop, stops = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)
    task, came = asyncio.ensure_future(serving), loop.create_future()

    def stop(number: int, _: object) -> None:
        for each in stops:
            signal.signal(each, signal.SIG_DFL)
        loop.call_soon_threadsafe(came.set_result, number)

    for each in stops:
        signal.signal(each, stop)
    await asyncio.wait([task, came], return_when=asyncio.FIRST_COMPLETED)
    if came.done():
        return int(came.result())
    task.result()
    return 0


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
