"""A document as Markdown for a pull request: the findings, without the traces or the graph."""

import re
from collections.abc import Iterator, Sequence

from peaslab.report import words
from peaslab.report.document import Code, Document, Section, Table
from peaslab.verification.summary import bounds_table, purpose_text
from peaslab.verification.verdict import Violation

MAX_ROWS = 50

# GitHub turns these into mentions, references, links and emoji even when they are escaped.
_LIVE = r"(?:(?:[@#]|://|\bwww\.|\bGH-|:[\w+-]{1,40}:)[\w./-]*)+"
_SPECIAL = re.compile(rf"({_LIVE})|[\\`*_\[\]<>|~&$]|^[-+=]|(?<=\d)[.)](?= |$)", re.I)


def to_markdown(document: Document) -> str:
    verdict = document.verdict
    blocks = [f"# {escape(document.title)}: {escape(verdict.text)}", escape(verdict.detail)]
    blocks.append(" · ".join(f"{name}: **{n:,}**" for name, n in words.figures(document)))
    for section in (*_sections(document), *document.sections):
        blocks += _section(section, 2)
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape(text: str) -> str:
    """Any text as one line of Markdown that shows just that text."""

    def defuse(found: re.Match[str]) -> str:
        if found[1]:
            return f"`{found[1]}`"
        return {"`": "&#96;", "\\": "&#92;"}.get(found[0], f"\\{found[0]}")

    return _SPECIAL.sub(defuse, words.visible(" ".join(text.split())))


def _sections(document: Document) -> Iterator[Section]:
    if task := document.description:
        rows = [
            (heading if number == 0 else "", name, tag, note)
            for heading, items in words.peas(task).items()
            for number, (name, tag, note) in enumerate(items)
        ]
        yield Section("PEAS", (Table(("Part", "Name", "Kind", "Meaning"), tuple(rows)),))
    if document.episodes:
        yield Section("Cases", (words.outcomes(document), *_cases(document)))
    if (found := document.verification) is not None:
        if found.violations:
            yield Section("Violations", tuple(_story(found.violations)))
        warnings = (f"Warning: {warning}" for warning in found.warnings)
        yield Section("Bounds", (Table((), tuple(bounds_table(found.bounds))), *warnings))
    if document.purposes:
        findings = tuple((each.guard, purpose_text(each)) for each in document.purposes)
        yield Section("Guards", (Table(("Guard", "What it is for"), findings),))


def _cases(document: Document) -> Iterator[str | Table]:
    notable = [r for r in words.by_interest(document.episodes) if r.result.failures or r.changed]
    compared = any(row.baseline for row in document.episodes)
    rows = tuple(
        (
            f"{row.id} ({row.group})" if row.group else row.id,
            *[words.ended(row.baseline) if row.baseline else ""] * compared,
            words.ended(row.result),
            "; ".join(row.result.failures) or "none",
        )
        for row in notable[:MAX_ROWS]
    )
    if rows:
        sides = ("Baseline", "Candidate") if compared else ("Result",)
        yield Table(("Case", *sides, "Failures"), rows)
    if notable[MAX_ROWS:]:
        yield f"{len(notable) - MAX_ROWS:,} more failed or changed, and are not listed here."
    yield words.omission(document)


def _story(violations: Sequence[Violation]) -> Iterator[str | Table]:
    if stored := violations[0].counterexample:
        lanes = [chr(ord("A") + index) for index in range(len(stored.cases))]
        for lane, case in zip(lanes, stored.cases, strict=True):
            yield f"Episode {lane}: {words.compact(case)}"
        yield Table(
            ("Step", "Episode", "What happens", "The world"),
            tuple(
                (str(n), "" if s.episode is None else lanes[s.episode], s.text, "; ".join(s.world))
                for n, s in enumerate(violations[0].steps, start=1)
            ),
        )
    yield from map(words.finding, violations)


def _section(section: Section, level: int) -> Iterator[str]:
    yield f"{'#' * min(level, 6)} {escape(section.heading)}"
    for block in section.blocks:
        if isinstance(block, Section):
            yield from _section(block, level + 1)
        elif isinstance(block, Code):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
            yield f"{fence}text\n{words.visible(block.text.expandtabs()).rstrip()}\n{fence}"
        elif isinstance(block, Table):
            header = block.header or ("",) * max(map(len, block.rows), default=1)
            lines = [map(escape, header), ["---"] * len(header)]
            lines += [map(escape, row) for row in block.rows]
            yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        else:
            yield escape(block)
