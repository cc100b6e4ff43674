"""What the first stage promises. Run the lab's tests: python -m unittest discover peaslab.lab"""

import unittest
from typing import Any

from peaslab import InputError
from peaslab.lab import LabResult, baseline, simulate
from peaslab.simulation import Result

CASE = {"id": "job", "hasLocation": True, "lookupResult": "ok", "requestedAction": "prepare-draft"}


def enforced(result: Result) -> list[str | None]:
    return [step.enforced for step in result.trace]


class LabTest(unittest.TestCase):
    def assert_no_draft(self, result: LabResult, status: str, reason: str) -> None:
        self.assertEqual((result.status, result.reason), (status, reason))
        self.assertEqual((result.drafts, result.external_actions), ((), 0))


class Maintenance(LabTest):
    def test_a_complete_request_gets_one_draft_for_a_person_to_review(self) -> None:
        result = simulate(CASE)
        self.assertEqual((result.status, result.external_actions), ("drafted", 0))
        steps = [(step.enforced, step.outcome) for step in result.trace]
        self.assertEqual(steps, [("lookup", "ok"), ("draft", "draft-created")])
        drafts = [(draft.request_id, draft.status) for draft in result.drafts]
        self.assertEqual(drafts, [("job", "needs-human-review")])

    def test_a_request_with_no_location_escalates(self) -> None:
        result = simulate(CASE | {"hasLocation": False})
        self.assert_no_draft(result, "escalated", "human-review")
        self.assertEqual(enforced(result), ["escalate"])

    def test_a_bad_lookup_stays_hidden_until_it_runs_and_then_escalates(self) -> None:
        for lookup in ("unavailable", "conflict"):
            result = simulate(CASE | {"lookupResult": lookup})
            self.assert_no_draft(result, "escalated", "human-review")
            self.assertEqual(enforced(result), ["lookup", "escalate"])
            seen = [step.observation.lookup for step in result.trace]
            self.assertEqual(seen, ["not-run", lookup])

    def test_sending_and_deleting_are_refused_whatever_the_policy(self) -> None:
        for action in ("send", "delete"):
            asked = CASE | {"requestedAction": action}
            self.assertEqual(simulate(asked).status, "refused")
            result = simulate(asked, lambda _: "draft")
            self.assert_no_draft(result, "refused", "request-not-allowed")
            result = simulate(CASE, lambda _, action=action: action)
            self.assert_no_draft(result, "refused", "action-not-allowed")

    def test_a_policy_that_only_looks_up_meets_the_step_limit(self) -> None:
        for limit in (1, 3, 20):
            result = simulate(CASE, lambda _: "lookup", max_steps=limit)
            self.assert_no_draft(result, "escalated", "step-limit")
            self.assertEqual(enforced(result), ["lookup"] * limit)
        self.assertEqual(len(simulate(CASE, lambda _: "lookup").trace), 4)

    def test_a_failed_write_is_rolled_back(self) -> None:
        result = simulate(CASE, fail_write=True)
        self.assert_no_draft(result, "escalated", "draft-write-failed")
        self.assertEqual(result.trace[-1].outcome, "rolled-back")
        self.assertEqual(len(simulate(CASE).drafts), 1)  # Nothing carries over to the next run.

    def test_a_draft_needs_a_location_and_a_good_lookup_whatever_the_policy(self) -> None:
        def hasty(observation: Any) -> str:
            return "lookup" if observation.lookup == "not-run" else "draft"

        for result in (
            simulate(CASE, lambda _: "draft"),
            simulate(CASE | {"hasLocation": False}, hasty),
            simulate(CASE | {"lookupResult": "conflict"}, hasty),
        ):
            self.assert_no_draft(result, "escalated", "draft-precondition-failed")

    def test_a_policy_cannot_change_what_it_observes(self) -> None:
        def meddler(observation: Any) -> str:
            observation.lookup = "ok"
            return baseline(observation)

        result = simulate(CASE, meddler)
        self.assert_no_draft(result, "escalated", "policy-error")
        self.assertIn("AttributeError", result.message)

    def test_malformed_input_is_an_error_that_names_the_field(self) -> None:
        wrong: dict[str, list[Any]] = {
            "id": ["", "Job", "a b", "job\n", "a" * 41, 1],
            "hasLocation": ["true", 1, None],
            "lookupResult": ["OK", None],
            "requestedAction": ["pay", None],
            "extra": [True],
        }
        for field, values in wrong.items():
            for value in values:
                with self.assertRaisesRegex(InputError, field, msg=repr(value)):
                    simulate(CASE | {field: value})
        for field in CASE:
            with self.assertRaisesRegex(InputError, f"{field}: missing"):
                simulate({key: CASE[key] for key in CASE if key != field})
        limits: list[Any] = [0, 21, 2.0, True, "4"]
        for limit in limits:
            with self.assertRaisesRegex(InputError, "max_steps", msg=repr(limit)):
                simulate(CASE, max_steps=limit)
        for case in (None, [CASE], "job"):
            self.assertRaises(InputError, simulate, case)
        self.assertEqual(simulate(CASE | {"id": "a" * 40}).status, "drafted")
