"""The little of HTTP that the pages and the API share."""

from collections.abc import Awaitable, Callable
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from peaslab.core.values import Value, reword

T = TypeVar("T")

Number: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
Words: TypeAlias = Annotated[str, msgspec.Meta(max_length=256)]
Note: TypeAlias = Annotated[str, msgspec.Meta(max_length=2_000)]


class Nothing(Value):
    pass


class After(Value):
    after: Number | None = None


class Search(Value):
    q: Words = ""
    status: Words = ""
    before: Number | None = None


class Numbered(Value):
    episode: Number
    before: Number | None = None


class Ticketed(Value):
    ticket: Words


def parameters(request: Request, kind: type[T]) -> T:
    """From the path and the query. A link may have gained others on its way, which do no harm."""
    given = {**request.query_params, **request.path_params}
    known = {name: given[name] for name in getattr(kind, "__struct_fields__", ()) if name in given}
    try:
        return msgspec.convert(known, kind, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(422, reword(str(error), kind)) from None


def blocking(
    handle: Callable[[Request, bytes], Response],
) -> Callable[[Request], Awaitable[Response]]:
    """The journal blocks, so a handler gets a thread, and the body already read."""

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(handle, request, await request.body())

    return endpoint
