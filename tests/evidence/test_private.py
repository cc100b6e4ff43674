import hashlib

import pytest

from peaslab import InputError
from peaslab.evidence.archive import pack
from peaslab.evidence.document import document
from peaslab.report import to_html, to_markdown

TESTS = """
import pytest

@pytest.mark.parametrize("number", ["visa-4111"])
def test_it(number):
    assert number == "other"
"""


@pytest.fixture
def desk(desk):
    """A card is copied into a reason, and into an argument that is not marked."""
    desk.edit("pay.py", "    budget: int\n", "    budget: int\n    card: Sensitive[str]\n")
    desk.edit("pay.py", "    amount: int\n", "    amount: int\n    source: str = ''\n")
    desk.edit("pay.py", '"short"', 'f"{job.card} is short"')
    desk.edit("pay.py", '"demo", 10', '"demo", 10, "visa-4000"')
    desk.edit("pay.py", "Pay(amount)", "Pay(amount, job.card)")
    desk.write(
        "cases.csv", "id,budget,card,expect.paid\nrich,100,visa-4111,60\npoor,50,visa-4222,0"
    )
    return desk


def packed(desk):
    return pack(desk.update(), lambda: None)


def test_no_copy_reaches_the_record_or_the_reports(desk):
    desk.write("before.py", desk.read("pay.py").replace("amount <= job", "amount > job"))
    desk.write("test_pay.py", TESTS)
    desk.add("note.toml", 'brief = "See visa-4111."\n[ai]\noutput = "FAILED\\nvisa-4222"')
    desk.add(
        "review.toml", 'baseline = "before.py"\ntests = ["test_pay.py"]\n[verify]\nepisodes = 2'
    )
    done = desk.review(reason="About visa-4000.", graph=True)
    record = done.record
    assert record.cases[1].candidate.reason == "[sensitive] is short"
    assert record.tests[0].id == "test_pay.py::test_it[[sensitive]]"
    assert record.verification.violations[0].counterexample
    assert record.comparison.differences
    pages = to_html(document(done)), to_markdown(document(done))
    for text in (desk.read("record.json"), *pages, *done.test_output.values()):
        assert "visa-4" not in text.replace("\\", "")
    assert desk.review().differences == ()


def test_a_hash_cannot_confirm_a_guess_and_still_notices_an_edit(desk):
    plain = hashlib.sha256(desk.read("cases.csv").encode()).hexdigest()
    assert set(desk.review().record.source_sha256.values()) == {"no salt"}
    desk.update()
    for secret in (plain, desk.read("record.salt").strip()):
        assert secret not in desk.read("record.json")
    desk.edit("cases.csv", "visa-4222", "visa-4333")
    assert [line.partition(":")[0] for line in desk.review().differences] == [
        "sourceSha256[cases.csv]"
    ]


def test_an_archive_is_refused_with_each_file_and_line(desk):
    with pytest.raises(InputError) as caught:
        packed(desk)
    places = [line.strip() for line in str(caught.value).splitlines()[1:-1]]
    assert places == ["cases.csv, line 2", "cases.csv, line 3", "pay.py, line 35"]
    assert "visa" not in str(caught.value)


def test_values_that_are_declared_made_up_can_be_handed_over(desk):
    desk.add("review.toml", 'made_up = ["visa-4???"]')
    files = packed(desk)
    assert b"visa-4111" in files["review/cases.csv"]
    assert b"visa-4111" not in files["review/record.json"] + files["report.html"]
    assert not (desk.folder / "record.salt").exists()


@pytest.mark.parametrize(
    ("file", "text", "place"),
    [
        ("cases.csv", "\nshort,1,737,0", "cases.csv, line 4"),
        ("pay.py", 'UNUSED = Job("x", 1, card="amex-3782")', r"pay.py, line 42"),
    ],
)
def test_a_short_value_or_one_that_no_case_holds_is_refused_too(desk, file, text, place):
    desk.add("review.toml", 'made_up = ["visa-4???"]')
    desk.add(file, text)
    with pytest.raises(InputError, match=place):
        packed(desk)
