"""The small print of a verdict, in words for any page or terminal."""

from peaslab.core.values import to_json
from peaslab.core.words import count
from peaslab.verification.arguments import Arguments
from peaslab.verification.purposes import Purpose
from peaslab.verification.scope import Bounds

SHOWN_VALUES = 12


def bounds_table(bounds: Bounds) -> list[tuple[str, str]]:
    runs = (
        f"{count(bounds.cases, 'case')}; {count(bounds.episodes, 'episode')} "
        f"of up to {count(bounds.max_steps, 'step')}"
    )
    rows = [("rules", ", ".join(bounds.rules)), ("policy", bounds.policy), ("runs", runs)]
    if bounds.without:
        rows.append(("without", ", ".join(bounds.without)))
    rows.append(("faults", ", ".join(bounds.faults) or "none"))
    if set(bounds.faults) - {"time", "change"}:
        rows.append(("calls", f"up to {bounds.max_faults} go wrong in one run"))
    if bounds.lapses:
        rows.append(
            ("approvals", f"may run out after the yes, as one of {bounds.max_faults} faults")
        )
    if "time" in bounds.faults:
        moments = ", ".join(f"+{ms:,}" for ms in bounds.waits)
        rows.append(("clock", f"moves on to {moments} ms" if moments else "nothing reads it"))
    if "change" in bounds.faults:
        listed = f"up to {bounds.max_changes} of {', '.join(bounds.changes)}"
        rows.append(("changes", listed if bounds.changes else "the world declares none"))
    if user := bounds.user:
        said = " | ".join(to_json(text).decode() for text in user.messages)
        rows.append(("user", f"says up to {user.max_messages} of {said}"))
    rows += [("tried", _tried(told)) for told in bounds.arguments if told.values]
    if bounds.fuzzed:
        rows.append(("fuzzed", f"{bounds.fuzzed:,} more sets of arguments"))
    rows += [("assumed", f"no {fault} fault: {why}") for fault, why in bounds.assumptions.items()]
    rows.append(
        ("assumed", "tools do what their models list; unknown calls are settled truthfully")
    )
    return rows


def purpose_text(purpose: Purpose) -> str:
    if purpose.error:
        return f"needed: without it, {purpose.error}"
    if purpose.finding == "needed":
        first = purpose.violations[0]
        rules = " and ".join(violation.rule for violation in purpose.violations)
        if first.kind == "sometimes":
            return f"needed: without it, no run meets {rules}"
        return f"needed: without it, {count(len(first.steps), 'step')} can break {rules}"
    return {
        "redundant": "redundant: the rules hold without it, while the other guards stay",
        "never-fires": "never fires",
        "inconclusive": "inconclusive: the search without it proved nothing",
    }[purpose.finding]


def _tried(told: Arguments) -> str:
    fields = []
    for key, values in told.values.items():
        shown = [to_json(value).decode() for value in values[:SHOWN_VALUES]]
        rest = [f"{len(values) - SHOWN_VALUES} more"] if values[SHOWN_VALUES:] else []
        fields.append(f"{key}: {' | '.join(shown + rest) or 'nothing'}")
    how = "every value" if told.exhaustive else "a sample"
    return (
        f"{told.action}({', '.join(fields)}), {how}{', varied one at a time' * told.one_at_a_time}"
    )
