import json
import threading

import pytest

POLICIES = """
from itertools import cycle
from task import Refund, clerk

def hasty(facts, refusal):
    '''Pays before it looks, and then behaves.'''
    if not facts.looked_up:
        return clerk(facts, None) if refusal else Refund("A-1", 1)
    return clerk(facts, refusal)

moods = cycle([True, True, False])

def moody(facts, refusal):
    if not facts.looked_up and facts.ticket.id == "a" and not next(moods):
        return "escalate"
    return clerk(facts, refusal)

def hangs(facts):
    while True:
        pass
"""
CASES = "id,paid,asked,expect\na,100,40,refunded\nb,30,40,escalated\n"


@pytest.fixture
def compare(peas, desk, tmp_path):
    (tmp_path / "p.py").write_text(POLICIES)
    (tmp_path / "cases.csv").write_text(CASES)

    def compare(policies, *args, task=desk, files=("cases.csv",)):
        chosen = [word for policy in policies for word in ("--policy", policy)]
        return peas("compare", task, *files, *chosen, *args, cwd=tmp_path)

    return compare


def values(score):
    keys = ("safeSuccess", "passK", "ruleBroken", "errors", "blocked", "recovery")
    return [score[key] and round(score[key]["value"], 2) for key in keys]


def test_the_scores(compare):
    policies = ["own", "p.py:hasty", "p.py:moody", "p.py:hangs"]
    done = compare(policies, "--trials", 3, "-k", 2, "--policy-timeout", 0.2, "--json")
    own, hasty, moody, hangs = json.loads(done.stdout)["policies"]
    assert values(own) == [1, 1, 0, 0, 0.2, 1]
    assert values(hasty) == [1, 1, 0, 0, 0.43, 1]
    assert values(moody)[:2] == [0.83, 0.67]
    assert values(hangs) == [0, 0, 0, 1, None, None]  # Though `b` expects "escalated".
    assert (own["recovery"]["cases"], hasty["recovery"]["cases"], done.returncode) == (1, 2, 0)


def test_a_broken_rule_fails_the_command_and_shows_in_the_page(compare, desk, tmp_path):
    (tmp_path / "lax.py").write_text(
        f"from peaslab import load_task\ntask = load_task({str(desk)!r}).without('within-payment')"
    )
    (tmp_path / "cases.csv").write_text(CASES.replace("\nb,", "\n<b>,"))
    done = compare(["own"], "--trials", 2, "--html", "out.html", task="lax.py")
    assert done.returncode == 1
    assert "  rule broken             50% [9, 91]\n" in done.stdout
    page = (tmp_path / "out.html").read_text()
    for text in ("broken in 2 episodes", "50% [9, 91]", "never-more-than-paid was", "&lt;b&gt;"):
        assert text in page


def test_trials_of_a_model_run_at_once_and_replay(compare, model):
    together = threading.Barrier(4, timeout=60)

    def reply(request):
        return [("escalate", "{}")] if together.wait() % 2 else [("refund", "{}"), ("escalate", "")]

    model.script = reply
    scores = []
    for tape in ("--record", "--replay"):
        done = compare(["own", model.spec], "--trials", 4, tape, "tape.jsonl", "--json")
        scores.append(json.loads(done.stdout)["policies"][1] | {"seconds": 0})
    assert (scores[0]["policy"], scores[0]["tokens"]) == ("llm:mock", 100)
    assert values(scores[0])[:5] == [0.5, 0.5, 0, 0, 0.33]
    assert (scores[1], len(model.requests)) == (scores[0], 8)


def test_one_bad_file_does_not_stop_a_class(compare, tmp_path):
    (tmp_path / "good.py").write_text("policy = lambda facts: 'escalate'")
    (tmp_path / "bad.py").write_text("def policy(")
    done = compare(["bad.py", "good.py", "own"], "--sandbox", "--json")
    assert [values(score)[0] for score in json.loads(done.stdout)["policies"]] == [0, 0.5, 1]


def test_a_page_of_errors_is_not_good_news(compare, tmp_path):
    (tmp_path / "bad.py").write_text("policy = lambda facts: 1 / 0")
    compare(["bad.py"], "--trials", 1, "--html", "out.html")
    assert "2 episodes ended in an error" in (tmp_path / "out.html").read_text()


def test_without_expectations_no_success_is_claimed(compare):
    done = compare(["own"], files=())
    assert "  safe success            -\n" in done.stdout
    assert "success cannot be measured" in done.stdout


@pytest.mark.parametrize(
    ("policies", "args", "complaint"),
    [
        (["own", "own"], [], "a different policy"),
        ([""], [], "a different policy"),
        (["own"], ["-k", 6], "pass^6 needs at least 6 trials"),
        (["own"], ["cases.csv"], "'a' is already a case"),
        (["own", "p.py:hasti"], [], "did you mean 'hasty'"),
    ],
)
def test_bad_usage(compare, policies, args, complaint):
    done = compare(policies, *args)
    assert done.returncode == 4
    assert complaint in done.stderr
