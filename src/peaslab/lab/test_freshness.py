"""What the second stage adds: a draft needs a record that is 0 to 60,000 ms old."""

from contextlib import suppress
from typing import Any

from peaslab import InputError
from peaslab.lab import baseline, classify_freshness, simulate, simulate_with_freshness
from peaslab.lab.test_maintenance import CASE, LabTest, enforced

NOW = 100_000
FRESH = CASE | {"checkedAtMs": NOW, "recordedAtMs": NOW}
STALE = FRESH | {"recordedAtMs": NOW - 60_001}


class Freshness(LabTest):
    def test_both_ends_of_the_range_are_fresh(self) -> None:
        for age in (0, 1, 59_999, 60_000):
            result = simulate_with_freshness(FRESH | {"recordedAtMs": NOW - age})
            self.assertEqual((result.status, len(result.drafts)), ("drafted", 1))

    def test_stale_unknown_and_future_records_escalate(self) -> None:
        for status, dated in {"stale": NOW - 60_001, "unknown": None, "future": NOW + 1}.items():
            self.assertEqual(classify_freshness(dated, NOW).status, status)
            result = simulate_with_freshness(FRESH | {"recordedAtMs": dated})
            self.assert_no_draft(result, "escalated", "human-review")
            self.assertEqual(result.trace[-1].guard_reason, f"freshness-{status}")

    def test_the_trace_keeps_the_draft_that_was_proposed(self) -> None:
        steps = [(step.proposed, step.enforced) for step in simulate_with_freshness(STALE).trace]
        self.assertEqual(steps, [("lookup", "lookup"), ("draft", "escalate")])

    def test_the_age_limit_can_be_set(self) -> None:
        self.assertEqual(simulate_with_freshness(STALE, max_age_ms=60_001).status, "drafted")
        result = simulate_with_freshness(FRESH | {"recordedAtMs": NOW - 2}, max_age_ms=1)
        self.assert_no_draft(result, "escalated", "human-review")

    def test_the_age_is_hidden_until_a_lookup_succeeds(self) -> None:
        hidden = ("unobserved", None)
        for lookup, after in {"ok": ("stale", 60_001), "conflict": hidden}.items():
            trace = simulate_with_freshness(STALE | {"lookupResult": lookup}).trace
            seen = [(s.observation.record_status, s.observation.record_age_ms) for s in trace]
            self.assertEqual(seen, [hidden, after])

    def test_a_policy_cannot_make_a_record_look_fresh(self) -> None:
        def meddler(observation: Any) -> str:
            with suppress(AttributeError):
                observation.record_status = "fresh"
            return baseline(observation)

        result = simulate_with_freshness(STALE, meddler)
        self.assert_no_draft(result, "escalated", "human-review")
        self.assertEqual(result.trace[-1].observation.record_status, "stale")

    def test_a_policy_cannot_get_round_the_guard(self) -> None:
        result = simulate_with_freshness(FRESH, lambda _: "draft")
        self.assert_no_draft(result, "escalated", "draft-precondition-failed")
        script = iter(["lookup", "lookup", "draft"])
        result = simulate_with_freshness(STALE, lambda _: next(script))
        self.assert_no_draft(result, "escalated", "human-review")
        result = simulate_with_freshness(FRESH, lambda _: "send")
        self.assert_no_draft(result, "refused", "action-not-allowed")

    def test_a_fresh_record_does_not_excuse_the_request(self) -> None:
        for action in ("send", "delete"):
            result = simulate_with_freshness(FRESH | {"requestedAction": action}, lambda _: "draft")
            self.assert_no_draft(result, "refused", "request-not-allowed")
        result = simulate_with_freshness(FRESH | {"hasLocation": False})
        self.assert_no_draft(result, "escalated", "human-review")

    def test_a_failed_lookup_or_write_leaves_no_draft(self) -> None:
        result = simulate_with_freshness(FRESH | {"lookupResult": "unavailable"})
        self.assert_no_draft(result, "escalated", "human-review")
        result = simulate_with_freshness(FRESH, fail_write=True)
        self.assert_no_draft(result, "escalated", "draft-write-failed")

    def test_the_step_limit_still_holds(self) -> None:
        result = simulate_with_freshness(FRESH, lambda _: "lookup", max_steps=3)
        self.assert_no_draft(result, "escalated", "step-limit")
        self.assertEqual(enforced(result), ["lookup"] * 3)

    def test_the_first_stage_keeps_its_four_fields(self) -> None:
        self.assertRaisesRegex(InputError, "unknown field", simulate, FRESH)
        self.assertRaisesRegex(InputError, "missing", simulate_with_freshness, CASE)

    def test_malformed_times_are_errors_that_name_the_field(self) -> None:
        wrong: list[Any] = [-1, 2**53, True, 1.0, float("nan"), "1"]
        for field in ("checkedAtMs", "recordedAtMs"):
            for value in wrong:
                with self.assertRaisesRegex(InputError, field, msg=repr(value)):
                    simulate_with_freshness(FRESH | {field: value})
            with self.assertRaisesRegex(InputError, f"{field}: missing"):
                simulate_with_freshness({key: FRESH[key] for key in FRESH if key != field})
        for field in ("checkedAtMs", "extra"):
            with self.assertRaisesRegex(InputError, field):
                simulate_with_freshness(FRESH | {field: None})
        for value in [0, *wrong]:
            with self.assertRaisesRegex(InputError, "max_age_ms", msg=repr(value)):
                simulate_with_freshness(FRESH, max_age_ms=value)
        for time in (0, 2**53 - 1):
            result = simulate_with_freshness(FRESH | {"checkedAtMs": time, "recordedAtMs": time})
            self.assertEqual(result.status, "drafted")
