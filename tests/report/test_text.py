"""The Markdown, read back by a CommonMark parser with tables, strikethrough and HTML on."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from peaslab import replace
from peaslab.report import Code, Document, Headline, Section, Table, to_markdown

parse = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse

PIECES = [*"\\`*_[]()<>|~&$#@!-+=.:/ \nab1", "```", "<b>", "&amp;", "www.", "://", ":x:", "1. "]
texts = st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip)


def page(text):
    blocks = (text, Table((text, "b"), ((text, "c"),)), Code(text))
    return to_markdown(Document("t", Headline("v", "plain"), sections=(Section(text, blocks),)))


def shape(markdown):
    return [token.type for token in parse(markdown)]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(texts)
def test_any_text_reads_back_as_itself(text):
    assert shape(page(text)) == shape(page("x"))
    tokens = parse(page(text))
    lines = [token.children for token in tokens if token.type == "inline"]
    assert {piece.type for line in lines for piece in line} <= {"text", "code_inline"}
    said = " ".join(text.split())
    read = ["".join(piece.content for piece in line) for line in lines]
    assert read == ["t: v", said, said, said, "b", said, "c"]
    assert tokens[-1].content == text.rstrip() + "\n"


def test_nobody_is_mentioned_and_nothing_is_linked():
    tokens = parse(page("@team #12 GH-3 https://example.com www.example.com a@example.com :x:"))
    prose = [p.content for t in tokens for p in t.children or () if p.type == "text"]
    assert not re.search(r"@|#|GH-|://|www|:x:", " ".join(prose))


def test_markup_in_every_field_stays_text(everything, infect):
    marked = to_markdown(infect(everything, "<b>|\n# [a](b) *c* ```"))
    assert shape(marked) == shape(to_markdown(infect(everything, "x")))
    kinds = {piece.type for token in parse(marked) for piece in token.children or ()}
    assert kinds == {"text", "code_inline", "strong_open", "strong_close"}


def test_it_gives_the_findings(everything):
    text = to_markdown(everything)
    assert text.startswith("# Verification of budget: Violated\n")
    assert "| Passed, visible | 4 of 6 | 5 of 6 |\n" in text
    assert "| Passed, held out | 1 of 1 | 1 of 1 |\n" in text
    assert re.findall(r"^\| (\S+) \(visible\)", text, re.M) == ["stranger", "more-than-paid"]
    assert "This breaks the rule never-overdrawn." in text
    assert "| within-budget | needed: " in text


def test_a_long_list_is_cut_and_says_so(everything):
    text = to_markdown(replace(everything, episodes=everything.episodes * 40))
    assert text.count(" (visible) |") == 50
    assert "30 more failed or changed" in text
