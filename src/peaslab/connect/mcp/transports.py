"""Stdio, and HTTP behind tokens."""

import asyncio
import logging
import signal
import socket
import sys
from collections.abc import Coroutine, Sequence
from contextlib import redirect_stdout
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings

from peaslab.core.boundary import MAX_ARGUMENT_BYTES
from peaslab.core.errors import InputError
from peaslab.live.tokens import Tokens

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
MAX_BODY_BYTES = 2 * MAX_ARGUMENT_BYTES

log = logging.getLogger(__name__)


async def until_signal(serving: Coroutine[Any, Any, None]) -> int:
    """The signal that came, or 0 if `serving` ended by itself. A second one kills the process."""
    loop, stops = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)
    task, came = asyncio.create_task(serving), loop.create_future()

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


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        with redirect_stdout(sys.stderr):  # Tools may print.
            await server.run(incoming, outgoing, server.create_initialization_options())


async def serve_http(
    server: Server[Any], host: str, port: int, names: Sequence[str], tokens: Tokens
) -> None:
    """`host` is as in a URL. `names` are the further ones that a Host header may have."""
    if not any(token.role == "agent" for token in tokens.all()):
        raise InputError(f"{tokens.path} has no agent's token; run `peas token create NAME`")
    hosts = [name + port for name in (*LOOPBACK, host, *names) for port in ("", ":*")]
    with _listen(host, port) as listener:
        url = f"http://{host}:{listener.getsockname()[1]}"
        app = server.streamable_http_app(
            # Episodes follow tokens, so the protocol's own sessions would only be state to lose.
            stateless_http=True,
            json_response=True,
            json_cancel_on_disconnect=True,
            max_request_body_size=MAX_BODY_BYTES,
            transport_security=TransportSecuritySettings(
                allowed_hosts=hosts,
                allowed_origins=[f"{scheme}://{h}" for h in hosts for scheme in ("http", "https")],
            ),
            # Without the verifier, these settings alone would admit everybody.
            auth=AuthSettings.model_validate(
                {"issuer_url": url, "resource_server_url": None, "required_scopes": ["agent"]}
            ),
            token_verifier=_Verifier(tokens),
        )
        print(f"Serving {url}/mcp", file=sys.stderr, flush=True)
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none")
        await uvicorn.Server(config).serve([listener])


class _Verifier:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            found = self._tokens.find(token)
        except (InputError, OSError) as error:
            log.error("%s", error)
            return None
        if found is None:
            return None
        return AccessToken(token=token, client_id=found.name, scopes=[found.role])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
