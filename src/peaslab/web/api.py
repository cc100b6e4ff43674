"""The JSON API. One table gives both its routes and its OpenAPI description."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from peaslab.core.errors import InputError
from peaslab.core.values import Value, convert, parse_json, to_json
from peaslab.live.inbox import Item
from peaslab.live.records import Answer, Token
from peaslab.web.desk import Desk, Episode, Episodes, Waiting
from peaslab.web.http import After, Note, Nothing, Numbered, Search, Ticketed, blocking, parameters

ERRORS = {
    401: "The token is missing, wrong or revoked.",
    403: "The token's role does not allow this, or the request is the reviewer's own.",
    404: "There is no such thing, or it is somebody else's.",
    409: "It does not fit how things stand: already answered, out of date, or the id is taken.",
    422: "A parameter or the body is wrong.",
    503: "The journal cannot be reached.",
}


class Problem(Value):
    error: str


class Approval(Value):
    note: Note = ""


class Rejection(Value):
    note: Note
    """The agent is told this."""


class Settlement(Value):
    acted: bool
    result: Any = None
    note: Note = ""


class _Operation(Value, gc=True):
    """`call` takes the token, the parameters and the body."""

    method: str
    path: str
    name: str
    summary: str
    parameters: Any
    body: Any
    reply: Any
    call: Callable[[Token, Any, Any], Any]
    status: int = 200


def routes(desk: Desk) -> list[Route]:
    operations = _operations(desk)
    description = to_json(_describe(operations))

    def describe(request: Request, _: bytes) -> Response:
        _bearer(desk, request)
        return Response(description, media_type="application/json")

    paths: dict[str, dict[str, _Operation]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method] = operation
    return [
        Route("/api/openapi.json", blocking(describe)),
        *(
            Route(path, blocking(partial(_handle, desk, methods)), methods=list(methods))
            for path, methods in paths.items()
        ),
    ]


def reply(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def _operations(desk: Desk) -> list[_Operation]:
    def answer(verb: str, body: type, summary: str) -> _Operation:
        def call(who: Token, path: Ticketed, given: Any) -> Item:
            kind: Any = verb if verb != "settle" else "acted" if given.acted else "did-not-act"
            result = getattr(given, "result", None)
            return desk.answer(who, Answer(path.ticket, kind, who.name, given.note, result))

        path = f"/api/tickets/{{ticket}}/{verb}"
        return _Operation("POST", path, verb, summary, Ticketed, body, Item, call)

    return [
        _Operation(
            "GET",
            "/api/inbox",
            "listWaiting",
            "What waits for a person, the oldest first",
            After,
            None,
            Waiting,
            lambda who, query, _: desk.waiting(who, query.after),
        ),
        _Operation(
            "GET",
            "/api/episodes",
            "listEpisodes",
            "Episodes, the newest first: all for a reviewer, and otherwise one's own",
            Search,
            None,
            Episodes,
            lambda who, query, _: desk.episodes(who, query.before, query.status, query.q),
        ),
        _Operation(
            "POST",
            "/api/episodes",
            "submit",
            "Queue a request. Sending the same one again gives its episode as it stands",
            Nothing,
            desk.task.request if desk.task else Nothing,
            Episode,
            lambda who, _, request: desk.submit(who, request),
            202,
        ),
        _Operation(
            "GET",
            "/api/episodes/{episode}",
            "getEpisode",
            "One episode, with its timeline",
            Numbered,
            None,
            Episode,
            lambda who, query, _: desk.episode(who, query.episode, query.before),
        ),
        answer("approve", Approval, "Allow this exact action, once. The guards run again first"),
        answer("reject", Rejection, "Turn the action down"),
        answer("settle", Settlement, "Say what became of a call whose outcome is unknown"),
    ]


def _handle(desk: Desk, methods: dict[str, _Operation], request: Request, raw: bytes) -> Response:
    who, operation = _bearer(desk, request), methods[request.method.replace("HEAD", "GET")]
    try:
        body = operation.body and parse_json(raw.decode("utf-8-sig") or "{}")
        if operation.body and operation.name != "submit":  # The desk checks the role first.
            body = convert(body, operation.body)
    except (InputError, UnicodeDecodeError) as error:
        raise HTTPException(422, str(error)) from None
    done = operation.call(who, parameters(request, operation.parameters), body)
    return reply(done, operation.status)


def _bearer(desk: Desk, request: Request) -> Token:
    """Never a cookie, so that no page elsewhere can call the API as a reviewer."""
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (who := desk.tokens.find(secret.strip())):
        return who
    message = "Send a token from `peas token create`, as `Authorization: Bearer TOKEN`."
    raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _describe(operations: list[_Operation]) -> dict[str, Any]:
    kinds = [Problem, *{k: 0 for o in operations for k in (o.body, o.reply) if k}]
    refs, schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    content = {k: {"application/json": {"schema": ref}} for k, ref in zip(kinds, refs, strict=True)}
    errors = {
        str(n): {"description": why, "content": content[Problem]} for n, why in ERRORS.items()
    }
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        done = {"description": "Done.", "content": content[operation.reply]}
        entry = {
            "operationId": operation.name,
            "summary": operation.summary,
            "parameters": _parameters(operation),
            "responses": {
                str(operation.status): done,
                "413": {"description": "Too large."},
                **errors,
            },
        }
        if operation.body:
            entry["requestBody"] = {"required": True, "content": content[operation.body]}
        paths.setdefault(operation.path, {})[operation.method.lower()] = entry
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "peaslab", "version": version("peaslab")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": bearer},
    }


def _parameters(operation: _Operation) -> list[dict[str, Any]]:
    (schema,) = msgspec.json.schema_components([operation.parameters])[1].values()
    return [
        {
            "name": name,
            "in": "path" if name in schema["required"] else "query",
            "required": name in schema["required"],
            "schema": field.get("anyOf", [field])[0],  # Absent, not null.
        }
        for name, field in schema["properties"].items()
    ]
