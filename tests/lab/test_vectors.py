"""Episodes recorded from MLAI's original lab."""

import json
from pathlib import Path

import pytest

from peaslab.lab import baseline, simulate, simulate_with_freshness

LINES = Path(__file__).with_name("lab-vectors.jsonl").read_text().splitlines()
OPTIONS = {"maxSteps": "max_steps", "failWrite": "fail_write", "maxAgeMs": "max_age_ms"}


def scripted(script):
    items = iter(script)

    def policy(observation):
        item = next(items, script[-1])
        if item == "!raise":
            raise RuntimeError("scripted")
        return {"action": "draft"} if item == "!object" else item

    return policy


def test_every_vector_is_here():
    assert len(LINES) == 294


@pytest.mark.parametrize(
    "vector", [json.loads(line) for line in LINES], ids=lambda v: v["case"]["id"]
)
def test_vector(vector):
    run = simulate if vector["task"] == "maintenance" else simulate_with_freshness
    policy = baseline if vector["script"] is None else scripted(vector["script"])
    options = {OPTIONS[key]: value for key, value in vector["options"].items()}
    got, expected = run(vector["case"], policy, **options).to_dict(), vector["expect"]

    got["trace"] = [
        {key: step[key] for key in wanted}
        for step, wanted in zip(got["trace"], expected["trace"], strict=True)
    ]
    assert {key: got[key] for key in expected} == expected
    assert "failures" not in got
