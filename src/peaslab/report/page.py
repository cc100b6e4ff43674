"""A document as one HTML file that needs nothing else, and is allowed to load nothing else."""

from base64 import b64encode
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from peaslab.report import layout, words
from peaslab.report.document import Code, Document, Entry, Table
from peaslab.verification.summary import bounds_table, purpose_text

PAGE_SIZE = 50


def to_html(document: Document) -> str:
    return environment().get_template("report.html").render(document=document)


def write_html(document: Document, path: str | PathLike[str]) -> None:
    """The same as `to_html`, without holding all of it in memory."""
    pieces = environment().get_template("report.html").generate(document=document)
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(pieces)


def environment(
    loader: jinja2.BaseLoader | None = None, more_style: str = ""
) -> jinja2.Environment:
    """Escapes everything. Templates from `loader` can extend base.html and import macros.html.
    `more_style` names a style sheet among them."""
    loaders = jinja2.ChoiceLoader([*filter(None, [loader]), jinja2.PackageLoader("peaslab.report")])
    made = jinja2.Environment(
        loader=loaders,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )

    def asset(*names: str) -> Markup:
        # Reading as text turns CRLF into LF, as the browser does before it checks the hash.
        return Markup("".join(loaders.get_source(made, name)[0] for name in names if name))

    style, script = asset("report.css", more_style), asset("report.js")
    made.globals.update(
        style=style,
        script=script,
        csp=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'",
        words=words,
        layout=layout,
        bounds_table=bounds_table,
        purpose_text=purpose_text,
        keywords=_keywords,
        PAGE_SIZE=PAGE_SIZE,
    )
    made.filters.update(compact=words.compact, number="{:,}".format)
    made.tests.update(code=lambda b: isinstance(b, Code), table=lambda b: isinstance(b, Table))
    made.tests.update(overruled=words.overruled)
    return made


def _finalize(value: Any) -> Any:
    return words.visible(value) if type(value) is str else value


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _keywords(row: Entry) -> str:
    """What the filter searches."""
    found = [row.id, row.group, words.compact(row.case).replace('"', "") if row.case else ""]
    for ending in filter(None, (row.result, row.baseline)):
        found += [ending.status, ending.reason, *ending.broken_rules]
        for step in ending.trace:
            found += filter(None, (step.proposed, step.enforced, step.guard, step.guard_reason))
    return " ".join(dict.fromkeys(found))
