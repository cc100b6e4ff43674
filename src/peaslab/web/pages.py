"""The pages for reviewers. They run no script."""

import hmac
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from peaslab.core.errors import InputError
from peaslab.core.values import convert, parse_json, to_json
from peaslab.live.clock import moment
from peaslab.live.records import DONE, Answer, Entry, Token
from peaslab.live.tokens import BROWSER_MS
from peaslab.report import environment
from peaslab.web.desk import SEARCHED, Desk
from peaslab.web.http import After, Note, Numbered, Search, Ticketed, blocking, parameters

WATCH_MS = 30_000
"""The page of an open episode reloads itself, until that has been still for this long."""

_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))

_Form = dict[str, str]


class Pages:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._cookie = f"peas-{desk.journal.id}"  # Browsers share cookies between a host's ports.
        self._templates = environment(jinja2.PackageLoader("peaslab.web"), "web.css")
        self._templates.filters.update(moment=moment, span=span)
        self._templates.globals.update(link=_link, latest=_latest, SEARCHED=SEARCHED)
        self.policy = (
            f"{self._templates.globals['csp']}; form-action 'self'; frame-ancestors 'none'"
        )

    def routes(self) -> list[Route]:
        def private(path: str, handle: Callable[..., Response], method: str = "GET") -> Route:
            return Route(path, blocking(partial(self._signed_in, handle)), methods=[method])

        return [
            private("/", self._inbox),
            private("/episodes", self._episodes),
            private("/episodes/{episode}", self._episode),
            private("/tickets/{ticket}", self._answer, "POST"),
            private("/sign-out", self._sign_out, "POST"),
            Route("/sign-in", blocking(self._sign_in), methods=["GET", "POST"]),
        ]

    def problem(self, error: HTTPException) -> Response:
        return self._render("problem.html", error.status_code, problem=error.detail)

    def _signed_in(
        self, handle: Callable[..., Response], request: Request, body: bytes
    ) -> Response:
        cookie = request.cookies.get(self._cookie, "")
        who = self._desk.tokens.find(cookie, "browser")
        if who is None:
            back = request.url.path if request.method == "GET" else "/"
            return RedirectResponse(_link("/sign-in", back=back if back != "/" else ""), 303)
        proof = hmac.new(cookie.encode(), b"form", "sha256").hexdigest()
        show = partial(self._render, who=who, proof=proof)
        if request.method != "POST":
            return handle(request, who, show)
        form = _form(request, body)
        if not hmac.compare_digest(form.get("proof", "").encode(), proof.encode()):
            raise HTTPException(403, "This form is out of date. Go back, and load the page again.")
        return handle(request, who, show, form)

    def _inbox(self, request: Request, who: Token, show: Any) -> Any:
        after = parameters(request, After).after
        return show("inbox.html", page=self._desk.waiting(who, after), after=after)

    def _episodes(self, request: Request, who: Token, show: Any) -> Any:
        search = parameters(request, Search)
        page = self._desk.episodes(who, search.before, search.status, search.q.strip())
        return show(
            "episodes.html", page=page, search=search, statuses=self._desk.journal.statuses(8)
        )

    def _episode(self, request: Request, who: Token, show: Any) -> Any:
        wanted = parameters(request, Numbered)
        episode = self._desk.episode(who, wanted.episode, wanted.before)
        response = show("episode.html", episode=episode, before=wanted.before)
        is_recent = self._desk.journal.clock() - episode.updated_at < WATCH_MS
        is_resting = episode.detail and episode.detail.hosted and episode.reason == "ready"
        if episode.status == "open" and is_recent and not is_resting:
            response.headers["Refresh"] = "1"
        return response

    def _answer(self, request: Request, who: Token, show: Any, form: _Form) -> Any:
        ticket = parameters(request, Ticketed).ticket
        try:
            item = self._desk.answer(who, _read_answer(ticket, who, form))
        except HTTPException as error:
            if (row := self._desk.inbox.by_ticket(ticket)) is None:
                raise
            episode = self._desk.episode(who, row.number)
            typed = form if row.ticket == ticket else {}
            return show(
                "episode.html",
                error.status_code,
                episode=episode,
                problem=error.detail,
                typed=typed,
            )
        return RedirectResponse(f"/episodes/{item.episode}", 303)

    def _sign_in(self, request: Request, body: bytes) -> Response:
        if request.method != "POST":  # A link is used up only by a click, and not by a preview.
            query = request.query_params
            return self._render("sign-in.html", code=query.get("code"), back=query.get("back", ""))
        form = _form(request, body)
        back = form.get("back", "")
        cookie = self._desk.tokens.sign_in(form.get("secret", "").strip())
        if cookie is None:
            problem = "That is not a reviewer's token, or the link has been used or has expired."
            return self._render("sign-in.html", 401, code=None, back=back, problem=problem)
        number = back.removeprefix("/episodes/")
        is_ours = back == "/episodes" or (number != back and number.isascii() and number.isdigit())
        response = RedirectResponse(back if is_ours else "/", 303)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(self._cookie, cookie, BROWSER_MS // 1000, secure=secure, httponly=True)
        return response

    def _sign_out(self, request: Request, *_: object) -> Response:
        self._desk.tokens.sign_out(request.cookies[self._cookie])
        response = RedirectResponse("/sign-in", 303)
        response.delete_cookie(self._cookie)
        return response

    def _render(self, name: str, status: int = 200, **values: Any) -> Response:
        usual: dict[str, Any] = {"who": None, "problem": "", "typed": {}, "before": None}
        values = usual | values | {"now": self._desk.journal.clock()}
        return HTMLResponse(self._templates.get_template(name).render(values), status)


def span(ms: int) -> str:
    seconds = max(ms, 0) // 1000
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return f"{seconds // size:,} {unit}{'' if seconds == 1 else 's'}"


def _form(request: Request, body: bytes) -> _Form:
    """Refuses what a page of another origin has sent. Another port is another origin."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    own = [f"{scheme}://{request.headers['host']}" for scheme in ("http", "https")]
    if site not in (None, "same-origin") or (site is None and origin not in (None, *own)):
        raise HTTPException(403, "This form was sent from another site.")
    return dict(parse_qsl(body.decode(errors="replace")))


def _read_answer(ticket: str, who: Token, form: _Form) -> Answer:
    kind: Any = form.get("kind")
    if kind not in DONE:
        raise HTTPException(422, "Choose an answer.")
    try:
        note = convert(form.get("note", "").replace("\r\n", "\n"), Note)
        text = form.get("result", "").strip() if kind == "acted" else ""
        return Answer(ticket, kind, who.name, note, parse_json(text) if text else None)
    except InputError as error:
        raise HTTPException(422, f"Nothing was recorded: {error}") from None


def _latest(results: tuple[Entry, ...]) -> list[Entry]:
    """The last result of each call, the newest first."""
    calls: dict[bytes, Entry] = {}
    for entry in reversed(results):
        calls.setdefault(to_json(entry.action), entry)
    return list(calls.values())


def _link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path
