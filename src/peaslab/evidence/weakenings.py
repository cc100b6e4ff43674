"""The ways in which a new record asks less than the one before it, each by name."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import TypeVar

from peaslab.core.values import readable
from peaslab.evidence.record import RECORD, Record
from peaslab.verification.scope import Bounds

T = TypeVar("T")


def weakenings(old: Record | None, new: Record) -> Iterator[str]:
    """`old` is None if the stored record could not be read."""
    if old is None or old.sealed().seal != old.seal:
        yield f"{RECORD} was edited by hand, so this list may be incomplete"
    if old is not None:
        for check in (_cases, _rules, _guards, _verification, _baseline, _tests, _set_up):
            yield from check(old, new)


def _cases(old: Record, new: Record) -> Iterator[str]:
    kept = {case.id: case for case in new.cases}
    for was in old.cases:
        now = kept.get(was.id)
        if now is None:
            yield f"case removed: {was.id}"
            continue
        for what, before, after in (
            ("expectation", was.expect, now.expect),
            ("case", was.input, now.input),
            ("case", {"answer": was.answer}, {"answer": now.answer}),
            ("case", {"visibility": was.visibility}, {"visibility": now.visibility}),
        ):
            for key, value in before.items():
                text = readable(after[key]) if key in after else "nothing"
                if text != readable(value):
                    yield f"{what} changed: {was.id}, {key} from {readable(value)} to {text}"


def _rules(old: Record, new: Record) -> Iterator[str]:
    kept = {rule.name: rule for rule in new.description.performance}
    for was in old.description.performance:
        if was.name not in kept:
            yield f"rule removed: {was.name}"
        elif was.kind != kept[was.name].kind:
            yield f"rule changed: {was.name}, from {was.kind} to {kept[was.name].kind}"
        elif old.rule_sha256.get(was.name) != new.rule_sha256.get(was.name):
            yield f"rule rewritten: {was.name}"


def _guards(old: Record, new: Record) -> Iterator[str]:
    kept = {guard.name: guard for guard in new.description.guards}
    effects = {action.name: action.effect for action in new.description.actuators}
    for was in old.description.guards:
        if was.name not in kept:
            yield f"guard removed: {was.name}"
            continue
        for action in _gone(was.actions, kept[was.name].actions):
            if action in effects:
                yield f"guard narrowed: {was.name} no longer covers {action}"
    findings = {purpose.guard: purpose.finding for purpose in new.guards}
    for purpose in old.guards:
        if purpose.finding == "needed" and findings.get(purpose.guard, "needed") != "needed":
            yield f"guard no longer shown to be needed: {purpose.guard}"
    for a in old.description.actuators:
        if a.name in old.irreversible and effects.get(a.name, a.effect) not in (a.effect, "once"):
            yield f"effect changed: {a.name}, from {a.effect} to {effects[a.name]}"


def _verification(old: Record, new: Record) -> Iterator[str]:
    if old.verification is None or new.verification is None:  # Then its rules are named.
        return
    was, now = old.verification.bounds, new.verification.bounds
    for fault in _gone(was.faults, now.faults):
        yield f"fault assumed away: {fault} ({now.assumptions.get(fault)})"
    yield from (f"bounds narrowed: {text}" for text in _narrowed(was, now))
    if now.cases >= was.cases and old.world_cases_sha256 != new.world_cases_sha256:
        yield f"verified cases changed: there were {was.cases:,}, and are {now.cases:,}"


def _narrowed(was: Bounds, now: Bounds) -> Iterator[str]:
    for name in ("cases", "episodes", "max_steps", "max_faults", "max_changes"):
        if getattr(now, name) < getattr(was, name):
            yield f"{name} from {getattr(was, name):,} to {getattr(now, name):,}"
    if "time" in now.faults:
        yield from (
            f"the clock no longer moves to +{ms:,} ms" for ms in _gone(was.waits, now.waits)
        )
    if "change" in now.faults:
        yield from (f"the change {name} is left out" for name in _gone(was.changes, now.changes))
    if was.user:
        for text in _gone(was.user.messages, now.user.messages if now.user else ()):
            yield f"the user no longer says {readable(text)}"
        if now.user and now.user.max_messages < was.user.max_messages:
            yield f"max_messages from {was.user.max_messages:,} to {now.user.max_messages:,}"
    kept = {told.action: told.values for told in now.arguments}
    for told in was.arguments:
        for key, values in told.values.items():
            still = kept.get(told.action, {}).get(key, values)
            if gone := _gone(map(readable, values), map(readable, still)):
                yield f"{told.action} is no longer tried with {key} {', '.join(gone)}"


def _baseline(old: Record, new: Record) -> Iterator[str]:
    was, now = old.comparison, new.comparison
    if was and not now:
        yield f"baseline removed: {old.baseline}"
    elif was and now:
        if old.config.subjects[1:] != new.config.subjects[1:]:
            yield f"baseline changed: it is now {readable(new.config.baseline)}"
        candidate, baseline = (subject.code() for subject in new.config.subjects)
        yield from (f"baseline edited: {f}" for f in _edited(_gone(baseline, candidate), old, new))
        if was.complete and not now.complete:
            yield "bounds narrowed: the comparison with the baseline is cut short"
    yield from (f"newly permitted: {text}" for text in _gone(_ruled(new), _ruled(old)))
    if now and now.complete:
        for text in _gone(_ruled(old, "blocks"), _ruled(new, "blocks")):
            yield f"no longer seen to be blocked: {text}"


def _ruled(record: Record, direction: str = "permits") -> list[str]:
    return [
        f"{each.action}, where the baseline {each.baseline} and the candidate {each.candidate}"
        for each in (record.comparison.differences if record.comparison else ())
        if each.direction == direction
    ]


def _tests(old: Record, new: Record) -> Iterator[str]:
    outcomes = {test.id: test.outcome for test in new.tests}
    for was in old.tests:
        if was.id not in outcomes:
            yield f"test removed: {was.id}"
        elif outcomes[was.id] == "skipped" and was.outcome != "skipped":
            yield f"test skipped: {was.id}"
    yield from (f"tests edited: {file}" for file in _edited(old.config.tests, old, new))


def _set_up(old: Record, new: Record) -> Iterator[str]:
    if old.config.subjects[0] != new.config.subjects[0]:
        yield f"candidate changed: it is now {readable(new.config.candidate)}"
    for what, names in {
        "file no longer hashed": _gone(old.source_sha256, new.source_sha256),
        "files left unhashed": _gone(new.config.unhashed, old.config.unhashed),
        "sensitive values declared made up": _gone(new.config.made_up, old.config.made_up),
        "author removed": _gone(old.note.authors, new.note.authors),
    }.items():
        yield from (f"{what}: {name}" for name in names)


def _edited(files: Iterable[str], old: Record, new: Record) -> list[str]:
    was, now = old.source_sha256, new.source_sha256
    names = (PurePosixPath(file).as_posix() for file in files)
    return [name for name in names if name in was and name in now and was[name] != now[name]]


def _gone(before: Iterable[T], after: Iterable[T]) -> list[T]:
    kept = set(after)
    return [item for item in dict.fromkeys(before) if item not in kept]
