import pytest

RULE = "return purse.paid <= purse.budget"
SAMPLES = "samples=[Pay(10), Pay(11)]"


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("cases.csv", "poor,50,0\n", "", "case removed: poor"),
        ("cases.csv", "poor,50", "poor,5", "case changed: poor, budget from 50 to 5"),
        ("pay.py", "rules=[never_overdrawn]", "rules=[]", "rule removed: never-overdrawn"),
        ("pay.py", RULE, "return True", "rule rewritten: never-overdrawn"),
        ("pay.py", "@always", "@sometimes", "never-overdrawn, from always to sometimes"),
        ("pay.py", "guards=[within_budget]", "unguarded=[Pay]", "guard removed: within-budget"),
        ("pay.py", "Pay(Once)", "Pay(Read)", "effect changed: pay, from once to read"),
        ("pay.py", SAMPLES, "samples=[Pay(10)]", "pay is no longer tried with amount 11"),
        ("pay.py", SAMPLES, f"{SAMPLES}, max_faults=1", "narrowed: max_faults from 3 to 1"),
        ("pay.py", '"demo", 10', '"demo", 9', "verified cases changed"),
        ("pay.py", SAMPLES, f'{SAMPLES}, assume={{"lost": "Never."}}', "away: lost (Never.)"),
        ("review.toml", "}]", '}]\n[verify]\nfaults = "none"', "fault assumed away: crash"),
        ("note.toml", "author@", "other@", "author removed: author@example.org"),
    ],
)
def test_each_is_called_out_by_name(desk, recorded, file, old, new, named):
    desk.write("record.json", recorded.read("record.json"))
    desk.edit(file, old, new)
    assert any(named in text for text in desk.update().record.updates[-1].weakenings)


def test_an_expectation_flipped_to_match_a_bug_is_named_and_kept(desk):
    desk.update("First.")
    desk.edit("pay.py", "pay.amount <= job.budget", "pay.amount <= min(job.budget, 10)")
    desk.edit("cases.csv", "rich,100,60", "rich,100,0")  # No rule minds that nobody is paid.
    assert desk.review().decision == "FAILED"
    desk.update("Second.")
    desk.add("cases.csv", "more,1,0")
    assert [
        (update.reason, update.weakenings) for update in desk.update("Third.").record.updates
    ] == [
        ("First.", ()),
        ("Second.", ("expectation changed: rich, paid from 60 to 0",)),
        ("Third.", ()),
    ]


def test_tests_that_are_removed_or_skipped(desk):
    desk.write("test_pay.py", "def test_a(): pass\ndef test_b(): pass")
    desk.add("review.toml", 'tests = ["test_pay.py"]')
    desk.update()
    desk.write("test_pay.py", "import pytest\ndef test_a(): pytest.skip()")
    assert desk.update().record.updates[-1].weakenings == (
        "test skipped: test_pay.py::test_a",
        "test removed: test_pay.py::test_b",
        "tests edited: test_pay.py",
    )


def test_what_the_candidate_comes_to_permit(desk):
    desk.write("before.py", desk.read("pay.py").replace("amount <= job", "amount < job"))
    desk.update()
    desk.add("review.toml", 'baseline = "before.py"')
    assert desk.update().record.updates[-1].weakenings == (
        "newly permitted: pay, where the baseline blocks it (short, guard within-budget) "
        "and the candidate allows it",
    )
    desk.edit("review.toml", 'baseline = "before.py"', "")
    assert "baseline removed: pay" in desk.update().record.updates[-1].weakenings


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("pay.py", "SLACK = 0", "SLACK = 9", ("rule rewritten: never-overdrawn",)),
        ("limits.py", "GRACE = 0", "GRACE = 9", ("rule rewritten: never-overdrawn",)),
        ("limits.py", "a <= b", "a < 1 + b", ("rule rewritten: never-overdrawn",)),
        ("limits.py", "OTHER = 0", "OTHER = 9", ()),
        ("before.py", "short", "scant", ("baseline edited: before.py",)),
    ],
)
def test_what_a_rule_or_the_comparison_leans_on(desk, file, old, new, named):
    desk.write("before.py", desk.read("pay.py"))
    desk.add("review.toml", 'baseline = "before.py"')
    desk.write("limits.py", "GRACE = 0\nOTHER = 0\ndef fits(a, b): return a <= b + GRACE")
    desk.edit(
        "pay.py", RULE, "return all(limits.fits(n, purse.budget + SLACK) for n in [purse.paid])"
    )
    desk.add("pay.py", "import limits\nSLACK = 0")
    desk.update()
    desk.edit(file, old, new)
    assert desk.update().record.updates[-1].weakenings == named
