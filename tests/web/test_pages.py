import pytest
from playwright.sync_api import expect
from till import Pay
from till_rig import TASK, down, then_lost, ticket

from peaslab import load_task, replace
from peaslab.live import Runtime
from peaslab.policies import Proposal
from peaslab.web.desk import COMMITS

expect.set_options(timeout=20_000)


@pytest.fixture
def place(tmp_path):
    """The pages are the same on either database; test_api.py runs on both."""
    return tmp_path / "peas.db"


@pytest.fixture
def visit(browser, site):
    """A browser of one's own. The test fails if a page breaks its policy or fetches from afar."""
    contexts, noise = [], []

    def open_page(name=None, path="/", **options):
        contexts.append(browser.new_context(base_url=site.url, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda said: "status of 4" in said.text or noise.append(said.text))
        page.on("dialog", lambda dialog: noise.append(dialog.message))
        page.on("request", lambda sent: sent.url.startswith(site.url) or noise.append(sent.url))
        page.goto(path)
        if name:
            page.get_by_label("Reviewer's token").fill(site.tokens.create(name, "reviewer"))
            press(page, "Sign in")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert noise == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def headline(page):
    return expect(page.locator(".verdict .word"))


def test_the_first_start_prints_a_link_that_works_once(site, visit):
    link = site.start().greeting.split()[-1]
    first, second = visit(path=link), visit(path=link)
    press(first, "Sign in")
    expect(first.get_by_text("Nothing is waiting.")).to_be_visible()
    press(second, "Sign in")
    expect(second.get_by_role("alert")).to_contain_text("has been used")
    site.stop(site.process)
    assert "sign-in" not in site.start().greeting


def test_signing_out(site, visit):
    site.start()
    page = visit("ada")
    cookies = page.context.cookies()
    press(page, "Sign out")
    page.context.add_cookies(cookies)
    page.goto("/episodes")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_approving(site, visit):
    site.run(ticket("pay 60"))
    site.start()
    page = visit("ada")
    page.get_by_role("link", name='pay(order="A", amount=60)').click()
    expect(page.locator("#action")).to_contain_text("amount 60", use_inner_text=True)
    expect(page.locator("#facts .sources")).to_contain_text('lookup(order="A")')
    expect(page.locator("#facts .sources time")).to_contain_text("ago")
    press(page, "Approve")
    headline(page).to_have_text("closed")
    expect(page.locator("#answers")).to_contain_text("approved by ada")
    assert site.bank.paid() == [60]


def test_rejecting_takes_a_reason(site, visit):
    site.run(ticket("pay 60"))
    site.start()
    page = visit("ada", "/episodes/1")
    press(page, "Reject")
    expect(page.get_by_role("alert")).to_contain_text("needs a reason")
    page.get_by_label("Reason").fill("Not this month.")
    press(page, "Reject")
    headline(page).to_have_text("escalated")
    expect(page.locator("#timeline")).to_contain_text("Not this month.")
    assert site.bank.paid() == []


def test_settling(site, visit):
    site.run(ticket("pay 10", id="acted"), tools={"pay": then_lost(site.bank.pay)})
    site.run(ticket("pay 11", id="unsent"), tools={"pay": down})
    site.start()
    page = visit("ada", "/episodes/1")
    expect(page.locator("#action")).to_contain_text("till:acted:1")
    page.get_by_label("Note").fill("It is on the statement.")
    page.get_by_label("as JSON").fill('{"amount": 10')
    press(page, "It acted")
    expect(page.get_by_role("alert")).to_contain_text("not valid JSON")
    expect(page.get_by_label("Note")).to_have_value("It is on the statement.")
    page.get_by_label("as JSON").fill('{"amount": 10}')
    press(page, "It acted")
    headline(page).to_have_text("closed")
    page.goto("/episodes/2")
    press(page, "It did not act")
    headline(page).to_have_text("escalated")
    assert site.bank.paid() == [10]


def test_of_two_reviewers_one_decides_and_the_other_is_told(site, visit):
    site.run(ticket("pay 60"))
    site.start()
    pages = {"approve": visit("ada", "/episodes/1"), "reject": visit("bob", "/episodes/1")}
    pages["reject"].get_by_label("Reason").fill("No.")
    moment = site.book.clock() + 300
    for kind, page in pages.items():
        click = f"document.querySelector('[value={kind}]').click()"
        page.evaluate(f"setTimeout(() => {click}, {moment} - Date.now())")
    for page in pages.values():
        expect(page.locator("#answers li")).to_have_count(1)
    (loser,) = [kind for kind, page in pages.items() if page.get_by_role("alert").count()]
    told = {"reject": "already approved by ada", "approve": "already rejected by bob"}
    expect(pages[loser].get_by_role("alert")).to_contain_text(told[loser])
    headline(visit("eve", "/episodes/1")).to_have_text(
        "closed" if loser == "reject" else "escalated"
    )
    assert site.bank.paid() == ([60] if loser == "reject" else [])


def test_a_models_markup_stays_text_and_fits_a_phone(site, visit):
    markup = (
        "</textarea></title><img src=x onerror=alert(1)><script>alert(2)</script>\u202e" + "w" * 150
    )
    with site.runtime() as runtime:
        session = runtime.open(ticket(id=markup, order=markup))
        session.submit(Proposal(markup, markup))
        session.submit(Pay(markup, 60))
    site.start(TASK)
    page = visit("ada", viewport={"width": 360, "height": 700})
    for path in ("/", "/episodes", "/episodes?q=%22><img src=x>", "/episodes/1"):
        page.goto(path)
        assert page.locator("img, script").count() == 0
        assert "\u202e" not in page.content()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("#action")).to_contain_text(markup.replace("\u202e", "\\u202e"))


def test_finding_and_reading_drafts_and_escalations(site, visit):
    def lookup(call):
        age = 0 if call.request.id == "fresh-1" else 90_000
        return {"status": "ok", "recordedAtMs": site.book.clock() - age}

    tools = {"lookup": lookup, "draft": lambda call: None}
    with Runtime(load_task("freshness"), tools, site.journal) as runtime:
        for id in ("fresh-1", "stale-1"):
            runtime.run({"id": id, "hasLocation": True, "requestedAction": "prepare-draft"})
    site.start("freshness")
    page = visit("ada")
    page.get_by_role("link", name="escalated episodes").click()
    page.locator(".list a").click()
    expect(page.locator("#timeline .overruled")).to_contain_text("freshness-stale")
    page.goto("/episodes")
    page.get_by_role("searchbox").fill("FRESH-1")
    press(page, "Search")
    page.locator(".list a").click()
    expect(page.locator("#report")).to_contain_text("drafts")


def test_a_long_timeline_comes_in_pages(site, visit):
    with site.runtime(replace(load_task(TASK), max_steps=1_000)) as runtime:
        session = runtime.open(ticket())
        for _ in range(COMMITS + 5):
            session.submit(Proposal("lookup", {"order": "A"}))
    site.start(TASK)
    page = visit("ada", "/episodes/1")
    expect(page.locator(".timeline")).to_have_attribute("start", "6")
    page.get_by_role("link", name="Earlier steps").click()
    expect(page.locator(".timeline li")).to_have_count(5)
