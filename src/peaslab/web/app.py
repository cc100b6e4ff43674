"""Puts the pages and the API behind the checks that every request goes through."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from peaslab.connect.serving import LOOPBACK, MAX_BODY_BYTES
from peaslab.live.journal import JournalError
from peaslab.web import api
from peaslab.web.desk import Desk
from peaslab.web.pages import Pages

HEALTH_SECONDS = 2

log = logging.getLogger(__name__)


def application(desk: Desk, hosts: Sequence[str] = ()) -> ASGIApp:
    """`hosts` are the names, beside loopback's, that a Host header may have."""
    pages = Pages(desk)
    probe: asyncio.Future[Any] | None = None

    async def health(_: Request) -> Response:
        nonlocal probe
        if probe is None or probe.done():  # It needs no token, so its callers share one query.
            probe = asyncio.gather(asyncio.to_thread(desk.journal.latest), return_exceptions=True)
        await asyncio.wait([probe], timeout=HEALTH_SECONDS)
        is_well = probe.done() and not isinstance(probe.result()[0], Exception)
        return api.reply({"status": "ok" if is_well else "no-journal"}, 200 if is_well else 503)

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, JournalError):  # Its words name a path or a server.
            log.error("%s", error)
            error = HTTPException(503, "The journal cannot be used; see the server's log.")
        problem = error if isinstance(error, HTTPException) else HTTPException(400)
        is_api = request.url.path.startswith("/api/")
        response = (
            api.reply(api.Problem(problem.detail), problem.status_code)
            if is_api
            else pages.problem(problem)
        )
        response.headers.update(problem.headers or {})
        return response

    inner = Starlette(
        routes=[Route("/health", health), *api.routes(desk), *pages.routes()],
        exception_handlers=dict.fromkeys([HTTPException, JournalError, ClientDisconnect], explain),
        max_body_size=MAX_BODY_BYTES,
    )
    inner.router.redirect_slashes = False
    checked = TrustedHostMiddleware(inner, [*LOOPBACK, *hosts], www_redirect=False)
    headers = {
        "Content-Security-Policy": pages.policy,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        # A load balancer asks for it by address.
        await (inner if scope.get("path") == "/health" else checked)(
            scope, receive, send_with_headers
        )

    return app
