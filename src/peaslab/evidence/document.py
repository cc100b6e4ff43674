"""A review as a document for the report. The terminal shows some of the same sections."""

from collections import Counter
from collections.abc import Iterator

from peaslab.core.words import count
from peaslab.evidence.note import NOT_RECORDED
from peaslab.evidence.record import RECORD, Case, Comparison, Record, Run
from peaslab.evidence.review import Review
from peaslab.report import Code, Document, Ending, Entry, Headline, Omitted, Section, Table
from peaslab.report.build import MAX_EPISODES
from peaslab.report.document import Tone
from peaslab.report.words import compact

UNVERIFIED = Section("Verification", ("Not run: the task has no rules.",))

_CUT_SHORT = "The comparison was cut short by max_comparisons, and may have missed differences."
_TONES: dict[str, Tone] = {"APPROVED": "good", "FAILED": "bad"}
_GROUPS = {"author-visible": "author-visible", "held-out": "held out", "reviewer": "reviewer's own"}


def title(record: Record) -> str:
    against = f" against the baseline {record.baseline}" if record.baseline else ""
    return f"Review of {record.candidate}{against}"


def document(review: Review) -> Document:
    record, why = review.record, review.why
    why = why if why.startswith(RECORD) else why[0].upper() + why[1:]
    cases = sorted((*review.own_cases, *record.cases), key=lambda case: not case.candidate.missed)
    runs = [case.candidate for case in cases[MAX_EPISODES:]]
    omitted = Counter((run.status, run.reason, bool(run.missed)) for run in runs)
    sections = [
        _differences(review),
        *[UNVERIFIED] * (record.verification is None),
        newly(record),
        irreversible(record),
        _tests(record),
        note(record),
        updates(record),
        sign_off(review),
        _hashes(record),
    ]
    return Document(
        title(record),
        Headline(
            review.decision.replace("_", " ").capitalize(),
            _TONES.get(review.decision, "warn"),
            " ".join(filter(None, (why, weakened(record), cut_short(record)))),
        ),
        record.description,
        tuple(map(_entry, cases[:MAX_EPISODES])),
        tuple(Omitted(*ending, number) for ending, number in omitted.items()),
        record.verification,
        record.guards,
        review.graph,
        tuple(section for section in sections if section.blocks),
    )


def newly(record: Record) -> Section:
    found = record.comparison
    return Section("Against the baseline", tuple(_newly(found)) if found else ())


def _newly(found: Comparison) -> Iterator[str | Section]:
    for each in found.differences:
        rows = [("case", compact(each.input))]
        rows += [(f"{number}.", step) for number, step in enumerate(each.steps, start=1)]
        rows += [("baseline", each.baseline), ("candidate", each.candidate)]
        yield Section(f"Newly {each.direction} {each.action}", (Table((), tuple(rows)),))
    seen = {each.direction for each in found.differences}
    for direction, word in {"permits": "permitted", "blocks": "blocked"}.items():
        if found.complete and direction not in seen:
            yield f"Nothing was found to be newly {word}."
    clock = f"at +{', +'.join(f'{ms:,}' for ms in found.waits)} ms too" if found.waits else "fixed"
    yield (
        f"Compared on {count(found.cases, 'case')}, with {count(found.proposals, 'proposal')} and "
        f"the policies' own, in every order: {count(found.tried, 'step')} in all. One episode, "
        f"the clock {clock}, and no lost reply, crash or outside change."
    )
    if not found.complete:
        yield _CUT_SHORT


def irreversible(record: Record) -> Section:
    rows = tuple(
        (a.name, a.effect, ", ".join(a.guards) or "none", a.doc)
        for a in record.description.actuators
        if a.name in record.irreversible
    )
    table = Table(("Action", "Effect", "Guards", "What it does"), rows)
    return Section("Cannot be undone", (table if rows else "No action writes.",))


def test_count(record: Record) -> str:
    outcomes = Counter(test.outcome for test in record.tests)
    return ", ".join(f"{n:,} {outcome}" for outcome, n in sorted(outcomes.items())) or "none listed"


def note(record: Record) -> Section:
    given, ai = record.note, record.note.ai
    rows = {
        "Authors": ", ".join(given.authors) or NOT_RECORDED,
        "Brief": given.brief,
        "Decision": given.decision,
        "Limits": given.limits,
        "Rollback": given.rollback,
    }
    assistance = {"Tool": ai.tool, "Model": ai.model, "Date": ai.date, "Request": ai.request}
    assistance |= {"Rejected suggestions": ai.rejected}
    listings = []
    for name, text in {"Diff": ai.diff, "Test output": ai.output}.items():
        if "\n" in text:
            listings.append(Section(name, (Code(text),)))
        else:
            assistance[name] = text
    inner = Section("AI assistance", (_prose(assistance), *listings))
    return Section("Change note", (_prose(rows), inner))


def weakened(record: Record) -> str:
    """It goes beside the verdict, so that no reviewer has to look for it."""
    number = sum(len(update.weakenings) for update in record.updates)
    return f"The record's updates name {count(number, 'weakening')}." if number else ""


def cut_short(record: Record) -> str:
    return _CUT_SHORT if record.comparison and not record.comparison.complete else ""


def updates(record: Record) -> Section:
    rows = []
    for number, update in enumerate(record.updates, start=1):
        rows.append((f"{number}.", update.reason))
        rows += [("weakened", text) for text in update.weakenings]
    return Section("Updates", (Table((), tuple(rows)),) if rows else ())


def sign_off(review: Review) -> Section:
    rows = []
    for each in review.signatures:
        if (said := each.statement) is None:
            rows.append((each.file, f"Does not count: {each.problem}."))
            continue
        own = f" With {count(said.own_cases, 'case')} of their own." if said.own_cases else ""
        verdict = f"Does not count: {each.problem}." if each.problem else f"Valid.{own}"
        rows += [(said.role, f"{said.signer}. {verdict}"), ("findings", said.findings)]
    if not rows:
        return Section("Signatures", ("Nobody has signed this.",))
    authors = ("authors", ", ".join(review.record.note.authors) or NOT_RECORDED)
    return Section("Signatures", (Table((), (authors, *rows)), *review.cautions))


def _prose(rows: dict[str, str]) -> Table:
    return Table((), tuple((name, " ".join(text.split())) for name, text in rows.items()))


def _differences(review: Review) -> Section:
    shown = (Code("\n".join(review.differences)),) if review.stale else ()
    return Section("Differences from the stored record", shown)


def _tests(record: Record) -> Section:
    tests = sorted(record.tests, key=lambda test: test.outcome == "passed")
    table = Table(("Test", "Outcome"), tuple((test.id, test.outcome) for test in tests))
    return Section("Tests", (f"{test_count(record).capitalize()}.", *[table] * bool(tests)))


def _hashes(record: Record) -> Section:
    lines = "\n".join(f"{digest}  {name}" for name, digest in record.source_sha256.items())
    unhashed = [f"Left unhashed: {pattern}" for pattern in record.config.unhashed]
    return Section("SHA-256", (Code(lines), *unhashed))


def _entry(case: Case) -> Entry:
    baseline = _ending(case.baseline) if case.baseline else None
    group = _GROUPS[case.visibility]
    return Entry(case.id, _ending(case.candidate), case.input, case.expect, baseline, group)


def _ending(run: Run) -> Ending:
    return Ending(run.status, run.reason, run.trace, run.message, run.report or None, run.missed)
