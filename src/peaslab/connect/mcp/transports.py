"""Stdio, and HTTP behind tokens."""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings

from peaslab.connect.serving import LOOPBACK, MAX_BODY_BYTES, listen
from peaslab.core.errors import InputError
from peaslab.live.tokens import Tokens

log = logging.getLogger(__name__)


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        with redirect_stdout(sys.stderr):  # Tools may print.
            await server.run(incoming, outgoing, server.create_initialization_options())


async def serve_http(
    server: Server[Any], host: str, port: int, names: Sequence[str], tokens: Tokens
) -> None:
    """`host` is as in a URL. `names` are the further ones that a Host header may have."""
    if not any(token.role == "agent" for token in tokens.all()):
        raise InputError(
            f"{tokens.journal.name} has no agent's token; run `peas token create NAME`"
        )
    hosts = [name + port for name in (*LOOPBACK, host, *names) for port in ("", ":*")]
    with listen(host, port) as listener:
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
        except InputError as error:
            log.error("%s", error)
            return None
        if found is None:
            return None
        return AccessToken(token=token, client_id=found.name, scopes=[found.role])
