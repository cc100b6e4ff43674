import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import till
from till_rig import TASK, down, then_lost, ticket, until

from peaslab.connect.serving import MAX_BODY_BYTES
from peaslab.live import Inbox
from peaslab.web.desk import PAGE, SEARCHED


def rest(client, number):
    """The episode, once no worker has anything to do."""

    def at_rest():
        episode = client.get(f"/api/episodes/{number}").json()
        return episode["status"] != "open" and episode

    return until(at_rest)


def ask(client, amount=60, id="t"):
    sent = client.post("/api/episodes", json=ticket(f"pay {amount}", id=id))
    assert sent.status_code == 202, sent.text
    return rest(client, sent.json()["episode"])


def answer(client, episode, verb="approve", **body):
    return client.post(f"/api/tickets/{episode['detail']['waiting']['ticket']}/{verb}", json=body)


def test_a_request_runs_waits_and_goes_on_by_itself_once_it_is_approved(site):
    app, ada = site.start().client("app", "host"), site.client("ada")
    episode = ask(app)
    assert (episode["status"], episode["reason"]) == ("waiting", "approval-required")
    (item,) = ada.get("/api/inbox").json()["items"]
    assert (item["action"], item["args"], item["owner"]) == (
        "pay",
        {"order": "A", "amount": 60},
        "app",
    )
    assert site.bank.paid() == []

    assert answer(ada, episode).json()["answer"]["by"] == "ada"
    assert rest(app, episode["episode"])["status"] == "closed"
    again = answer(ada, episode)
    assert (again.status_code, "already approved by ada" in again.text) == (409, True)
    assert ask(app)["status"] == "closed"
    assert site.bank.paid() == [60]


def test_what_another_process_left_waiting_goes_on_too(site):
    ada = site.start().client("ada")
    site.run(ticket("pay 10"), tools={"pay": then_lost(site.bank.pay)})
    episode = ada.get("/api/episodes/1").json()
    assert answer(ada, episode, "settle", acted=True).status_code == 409
    assert answer(ada, episode, "settle", acted=True, result={"amount": 10}).status_code == 200
    assert rest(ada, 1)["status"] == "closed"
    assert site.bank.paid() == [10]


def test_only_a_reviewer_answers_and_never_their_own_request(site):
    app, bot = site.start().client("app", "host"), site.client("bot", "agent")
    ada, bob = site.client("ada"), site.client("bob")
    episode = ask(ada)
    for client in (app, bot):
        assert client.get("/api/inbox").status_code == 403
        assert answer(client, episode).status_code == 403
        assert answer(client, episode, "reject", note="No.").status_code == 403
    assert answer(ada, episode).status_code == 403
    assert answer(bob, episode, "reject", note=" ").status_code == 422
    assert site.waiting()[0].answer is None
    assert answer(ada, episode, "reject", note="I take it back.").status_code == 200
    assert rest(bob, episode["episode"])["detail"]["trace"][1]["message"] == "I take it back."
    assert site.bank.paid() == []


def test_a_token_reads_only_its_own_episodes(site):
    app, other = site.start().client("app", "host"), site.client("other", "host")
    number = ask(app, 10)["episode"]
    for client in (other, site.client("bot", "agent")):
        assert client.get(f"/api/episodes/{number}").status_code == 404
        for query in ({}, {"q": "t"}, {"q": "pay"}, {"status": "closed"}):
            assert client.get("/api/episodes", params=query).json()["items"] == []
    for todo in ("pay 10", "pay 11"):  # Whether it is the same request is not told either.
        taken = other.post("/api/episodes", json=ticket(todo))
        assert (taken.status_code, "another request has this id" in taken.text) == (409, True)
    assert [row["id"] for row in app.get("/api/episodes").json()["items"]] == ["t"]


def test_an_agent_cannot_choose_whom_it_serves_or_see_past_its_sensor(site):
    with site.runtime() as runtime:
        runtime.open(ticket(id="mine", order="hidden"), owner="bot")
    bot = site.start().client("bot", "agent")
    assert bot.post("/api/episodes", json=ticket("pay 1")).status_code == 403
    assert bot.get("/api/episodes/1").json()["detail"] is None
    found = [bot.get("/api/episodes", params={"q": q}).json()["items"] for q in ("min", "hidden")]
    assert list(map(len, found)) == [1, 0]


def test_no_token_a_revoked_token_and_a_cookie_get_nothing(site, peas):
    ada, nobody = site.start().client("ada"), site.client()
    secret = ada.headers["Authorization"].split()[1]
    assert nobody.post("/sign-in", data={"secret": secret}).status_code == 303
    assert nobody.get("/").status_code == 200
    description = ada.get("/api/openapi.json").json()
    calls = [
        (method, re.sub("{.*}", "1", path))
        for path, methods in description["paths"].items()
        for method in methods
    ] + [("get", "/api/openapi.json")]
    assert {nobody.request(*call).status_code for call in calls} == {401}
    assert peas("token", "revoke", "ada").returncode == 0
    assert {ada.request(*call).status_code for call in calls} == {401}
    assert nobody.get("/").headers["location"] == "/sign-in"


def test_a_form_needs_its_proof_and_its_own_origin(site):
    waiting = site.run(ticket("pay 60")).ticket
    browser = site.start().client()
    browser.post("/sign-in", data={"secret": site.tokens.create("ada", "reviewer")})
    proof = re.search(r'name="proof" value="(\w+)"', browser.get("/").text)[1]

    def post(proof, **headers):
        form = {"kind": "approve", "proof": proof}
        return browser.post(f"/tickets/{waiting}", data=form, headers=headers).status_code

    assert [post(wrong) for wrong in ("", "0" * 64, "é")] == [403] * 3
    assert post(proof, Origin="http://127.0.0.1:1") == post(proof, Origin="null") == 403
    assert post(proof, **{"Sec-Fetch-Site": "same-site"}) == 403
    assert site.waiting()[0].answer is None
    assert post(proof, Origin=site.url) == 303


@pytest.mark.parametrize("back", ["//other.example", "/\\other.example", "/episodes/1\r\nX: 1"])
def test_signing_in_leads_nowhere_else(site, back):
    form = {"secret": site.tokens.create("ada", "reviewer"), "back": back}
    signed = site.start().client().post("/sign-in", data=form)
    assert signed.headers["location"] == "/"
    assert "HttpOnly" in signed.headers["set-cookie"]


def test_hosts_sizes_and_bodies_are_checked(site):
    app = site.start(TASK, "--allow-host", "desk.example").client("app", "host")
    hosts = ["other.example", "127.0.0.1.other.example", "desk.example", "localhost:1", "[::1]:1"]
    codes = [app.get("/api/episodes", headers={"Host": host}).status_code for host in hosts]
    assert codes == [400, 400, 200, 200, 200]
    assert "frame-ancestors 'none'" in app.get("/sign-in").headers["content-security-policy"]
    assert app.post("/api/episodes", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    for body in (b"{", b"\xff", b'{"id": "a", "id": "b"}', b'{"id": "\\u0000"}', b"[" * 9999):
        assert app.post("/api/episodes", content=body).status_code == 422
    assert "ordr: unknown field" in app.post("/api/episodes", json={"id": "a", "ordr": ""}).text
    assert site.client().get("/health", headers={"Host": "10.0.0.1"}).json() == {"status": "ok"}


def test_a_broken_journal_is_unhealthy_and_is_not_described(site):
    ada = site.start().client("ada")
    for table in ("history", "episodes"):
        site.book.database.write(lambda db, table=table: db.execute(f"DROP TABLE {table}"))
    assert ada.get("/health").status_code == 503
    assert ada.get("/api/inbox").json() == {
        "error": "The journal cannot be used; see the server's log."
    }


def pages(client, path, cursor, **query):
    while True:
        page = client.get(path, params=query).json()
        yield [item["id"] for item in page["items"]]
        if page["next"] is None:
            return
        query[cursor] = page["next"]


def test_paging_misses_nothing_and_repeats_nothing(site):
    ids = [f"t{n}" for n in range(2 * PAGE + 1)]
    with site.runtime(tools={"pay": down}) as runtime:
        for n, id in enumerate(ids):
            runtime.run(ticket(f"pay {(1, 60)[n % 2]}", id=id, order=f"Ö-{n}"))
        runtime.run(ticket("pay 500", id="over"))
    ada = site.start(TASK).client("ada")
    assert list(pages(ada, "/api/inbox", "after")) == [ids[:PAGE], ids[PAGE:-1], ids[-1:]]
    for query, expected in [
        ({}, ["over", *ids[::-1]]),
        ({"q": "ö-"}, ids[::-1]),
        ({"q": "t1"}, ["t1", "t100", *(f"t{n}" for n in range(19, 9, -1))]),
        ({"status": "escalated"}, ["over"]),
        ({"q": "%"}, []),
        ({"q": "\0", "status": "\0"}, []),
    ]:
        found = pages(ada, "/api/episodes", "before", **query)
        assert [id for page in found for id in page] == expected


def test_a_search_goes_on_past_what_one_page_looks_at(site):
    inbox, task = Inbox(site.book), till.task()
    for n in range(SEARCHED + 1):
        inbox.submit(task, ticket(id=f"t{n}", order="needle" if n == 0 else "hay"))
    ada = site.start(TASK).client("ada")
    assert list(pages(ada, "/api/episodes", "before", q="NEEDLE")) == [[], ["t0"]]
    assert next(pages(ada, "/api/episodes", "before", q="t0")) == ["t0"]


def test_schemathesis_finds_no_fault(site):
    site.run(ticket("pay 60", id="asks"))
    site.run(ticket("pay 1", id="lost"), tools={"pay": down})
    ada = site.start(TASK).client("ada")
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,ignored_auth"
    done = subprocess.run(
        [
            *[Path(sys.executable).with_name("st"), "run", f"{site.url}/api/openapi.json"],
            *["--header", f"Authorization: {ada.headers['Authorization']}", "--checks", checks],
            *["--max-examples", "25", "--seed", "1", "--phases", "coverage,fuzzing"],
        ],
        cwd=site.folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 7" in done.stdout, done.stdout
    assert len(json.loads(ada.get("/api/episodes").text)["items"]) > 2
