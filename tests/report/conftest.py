from pathlib import Path

import pytest

from peaslab import load_task, replace, simulate, verify
from peaslab.report import Code, Section, Table, entry, verified, write_html
from peaslab.simulation.cases import read_cases
from peaslab.verification.purposes import purposes

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def show(browser, tmp_path):
    """Opens a document. The test fails if the page logs, raises or requests anything."""
    pages, noise = [], []

    def open_page(document, **options):
        path = tmp_path / f"{len(pages)}.html"
        write_html(document, path)
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.set_default_timeout(20_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: noise.append(str(what)))
        page.on("request", lambda sent: sent.url == path.as_uri() or noise.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert noise == []


@pytest.fixture(scope="session")
def refunds():
    return load_task(str(EXAMPLES / "refunds/task.py"))


@pytest.fixture(scope="session")
def budget():
    return load_task(str(EXAMPLES / "budget.py"))


@pytest.fixture(scope="session")
def everything(refunds, budget):
    """A document with every part filled in."""
    old = refunds.without("within-payment")
    rows = tuple(
        entry(
            example.case,
            simulate(refunds, example.case, answer=example.answer),
            {"status": "lost"} if example.case.id == "stranger" else example.expect,
            simulate(old, example.case, answer=example.answer),
            "held out" if example.case.id == "small" else "visible",
        )
        for example in read_cases(refunds, str(EXAMPLES / "refunds/cases.csv"))
    )
    note = ("Why.", Section("Diff", (Code("- a\n+ b"),)), Table(("File",), (("task.py",),)))
    return replace(
        verified(budget, verify(budget, without="within-budget", episodes=2)),
        episodes=rows,
        purposes=tuple(purposes(budget, verify(budget))),
        sections=(Section("Change note", note),),
    )


@pytest.fixture(scope="session")
def infect():
    """Adds text to every free string in a document, and to every key in its plain data."""
    fixed = {"tone", "kind", "finding", "format", "verdict"}

    def walk(value, text):
        if isinstance(value, str):
            return value + text
        if isinstance(value, dict):
            return {key + text: walk(item, text) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return type(value)(walk(item, text) for item in value)
        fields = {name: getattr(value, name) for name in getattr(value, "__struct_fields__", ())}
        free = {n: walk(v, text) for n, v in fields.items() if not (n in fixed and type(v) is str)}
        return replace(value, **free) if free else value

    return walk
