"""The page, in Chromium."""

import pytest

from peaslab import replace, simulate, verify
from peaslab.core.trace import Step
from peaslab.report import Batch, Ending, Entry, Omitted, to_html, verified

MARKUP = """</script></title></pre><!--"'><img id=x src=x.png onerror=alert(1)>{{ 7*7 }}&amp;"""
SHAPE = """() => [...document.querySelectorAll("*")].map(
    (node) => node.localName + node.getAttributeNames().filter((name) => name != "class"))"""


def listed(page):
    return page.locator(".row > summary code").all_inner_texts()


def focused(page):
    return page.evaluate("document.activeElement.textContent").strip()


@pytest.fixture(scope="module")
def many(refunds):
    batch = Batch(refunds)
    for n in range(120):
        case = {"id": f"c-{n}", "paid": 30, "asked": 40 if n % 40 == 39 else 10}
        batch.add(case, simulate(refunds, case), {"refunded": 0} if n == 100 else {})
    return batch.document()


def test_the_parts_come_in_order(show, everything):
    page = show(everything)
    assert page.locator("main > :first-child .word").inner_text() == "Violated"
    headings = page.locator("h2").all_inner_texts()
    assert headings == [
        *("PEAS", "Baseline and candidate", "Cases", "Counterexample"),
        *("Bounds", "Guards", "State graph", "Change note"),
    ]
    for link, heading in zip(page.locator("nav a").all(), headings, strict=True):
        assert page.locator(f"{link.get_attribute('href')} > h2").inner_text() == heading


def test_markup_in_every_field_stays_text(show, everything, infect):
    step = Step(1, {"k": "v"}, "a", "b", "r", "o", "g", {"x": "y"}, {"x": "z"}, "raw", "m", "e")
    full = Ending("s", "r", (step, replace(step, result="got")), "m", {"k": "v"}, ("m",), ("b",))
    document = replace(
        everything,
        episodes=(*everything.episodes, Entry("id", full, {"k": "v"}, {"k": "v"}, full, "g")) * 8,
        omitted=(Omitted("s", "r", False, 1),),
        verification=replace(everything.verification, warnings=("w",)),
    )
    harmless, marked = show(infect(document, "!")), show(infect(document, MARKUP))
    assert marked.title() == f"Verification of budget{MARKUP}: Violated{MARKUP}"
    assert marked.evaluate(SHAPE) == harmless.evaluate(SHAPE)
    for page in (harmless, marked):  # The rows of the second page take another way in.
        page.get_by_role("button", name="Next").click()
    assert marked.evaluate(SHAPE) == harmless.evaluate(SHAPE)
    assert listed(marked) == [text.replace("!", MARKUP) for text in listed(harmless)] != []
    marked.locator(".state").first.focus()
    assert MARKUP in marked.locator(".about").inner_text()


def test_invisible_characters_are_spelt_out(show, everything):
    page = show(replace(everything, title="é\u202e\x1b\ud800"))
    assert page.locator(".title").inner_text() == r"é\u202e\x1b\ud800"


def test_the_policy_refuses_scripts_that_are_not_the_reports_own(browser, everything, tmp_path):
    path = tmp_path / "edited.html"
    edited = to_html(everything).replace("</main>", "</main><script>window.ran = 1</script>")
    path.write_text(edited, encoding="utf-8")
    page = browser.new_page(offline=True)
    page.goto(path.as_uri())
    assert page.evaluate("window.ran") is None
    assert page.get_by_role("searchbox").is_visible()


def test_proposed_stands_beside_enforced(show, everything):
    page = show(everything)
    row = page.locator(".row", has_text="more-than-paid")
    row.locator("summary").click()
    baseline, candidate = row.locator(".ending").all()
    assert baseline.bounding_box()["y"] == candidate.bounding_box()["y"]
    assert "the rule never-more-than-paid was broken" in baseline.inner_text()
    cells = candidate.locator(".overruled dd")
    assert cells.all_inner_texts() == ['refund(order="A-1", amount=40)', "nothing", "blocked"]
    assert cells.nth(0).bounding_box()["y"] == cells.nth(1).bounding_box()["y"]
    assert "within-payment" in candidate.locator(".overruled .why").inner_text()
    page.get_by_label("Changed").check()
    assert listed(page) == ["more-than-paid"]


def test_the_filter_searches_every_page(show, many):
    page = show(many)
    assert listed(page) == ["c-100", *(f"c-{n}" for n in range(49))]
    assert page.locator(".failure").inner_text() == "refunded: expected 0, got 10"
    search = page.get_by_role("searchbox")
    search.fill("WITHIN-payment")
    assert listed(page) == ["c-39", "c-79", "c-119"]
    search.fill("escalated c-11")
    assert listed(page) == ["c-119"]
    search.fill("nothing-like-it")
    assert (listed(page), page.get_by_role("status").inner_text()) == ([], "No case matches.")
    search.fill("")
    page.get_by_label("Failed").check()
    assert listed(page) == ["c-100"]
    page.get_by_label("Overruled").check()
    assert listed(page) == ["c-39", "c-79", "c-119"]


def test_the_keyboard_is_enough(show, many):
    page = show(many)
    keys = page.keyboard
    keys.press("/")
    keys.type("c-119")
    keys.press("ArrowDown")
    keys.press("Enter")
    assert focused(page).startswith("c-119")
    assert page.locator(".timeline").is_visible()
    keys.press("ArrowUp")
    keys.press("Escape")
    keys.press("Tab")
    keys.press("ArrowRight")
    assert listed(page) == ["c-100"]
    keys.press("ArrowLeft")
    for _ in range(52):
        keys.press("Tab")
    seen = listed(page)
    for _ in range(3):
        keys.press("Enter")
        seen += listed(page)
    assert focused(page) == "Next"
    assert page.get_by_role("status").inner_text() == "101\u2013120 of 120"
    assert set(seen) == {f"c-{n}" for n in range(120)}


def test_the_first_page_needs_no_script(show, many):
    page = show(many, java_script_enabled=False)
    assert len(listed(page)) == 50
    assert "Showing 50 of 120" in page.get_by_role("status").inner_text()


def test_each_scene_is_in_its_own_lane(show, budget):
    found = verify(
        budget, episodes=2, faults="none"
    )  # Each job has a limit, but they share a bank.
    steps = found.violations[0].steps
    assert {step.episode for step in steps} == {0, 1}
    page = show(verified(budget, found))
    for row, step in zip(page.locator(".lanes tbody tr").all(), steps, strict=True):
        *lanes, world = row.locator("td").all_inner_texts()
        assert lanes == [step.text if lane == step.episode else "" for lane in (0, 1)]
        assert world.splitlines() == list(step.world)


def test_the_graph_is_walked_with_arrow_keys(show, budget):
    found = verify(budget, without="within-budget")
    page = show(verified(budget, found))
    assert page.locator(".state").count() == found.states
    page.locator(".state[tabindex='0']").focus()
    assert "World: 100" in page.locator(".about").inner_text()
    page.keyboard.press("ArrowRight")
    assert "This breaks never-overdrawn." in page.locator(".about").inner_text()
    places = [state.get_attribute("transform") for state in page.locator(".state").all()]
    assert len(set(places)) == len(places)


@pytest.mark.parametrize(("scheme", "dark"), [("light", False), ("dark", True)])
def test_it_fits_a_phone_in_either_scheme(show, everything, infect, scheme, dark):
    long = infect(everything, "w" * 80)
    page = show(long, color_scheme=scheme, viewport={"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach((d) => d.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    clipped = "[...document.querySelectorAll('.card')].filter((c) => c.scrollWidth > c.clientWidth)"
    assert page.evaluate(f"{clipped}.filter((c) => !c.matches('.scroll')).length") == 0
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == dark
