"""Reports for people: one plain-data `Document`, rendered as a web page or as Markdown."""

from peaslab.report.build import Batch, entry, hide_purposes, hide_verification, verified
from peaslab.report.document import (
    Code,
    Document,
    Ending,
    Entry,
    Headline,
    Omitted,
    Section,
    Table,
)
from peaslab.report.page import environment, to_html, write_html
from peaslab.report.text import to_markdown

__all__ = [
    "Batch",
    "Code",
    "Document",
    "Ending",
    "Entry",
    "Headline",
    "Omitted",
    "Section",
    "Table",
    "entry",
    "environment",
    "hide_purposes",
    "hide_verification",
    "to_html",
    "to_markdown",
    "verified",
    "write_html",
]
