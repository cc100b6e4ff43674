import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab.core.errors import InputError
from peaslab.core.values import parse_json

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
objects = st.lists(st.dictionaries(st.text(), values, max_size=3), min_size=1, max_size=4)


@quick
@given(objects, st.sampled_from([None, 2]), st.booleans(), st.booleans(), st.integers(1, 40))
def test_layout_and_block_size_make_no_difference(piped, data, indent, escape, as_list, size):
    texts = [json.dumps(item, indent=indent, ensure_ascii=escape) for item in data]
    text = "[" + ",\n".join(texts) + "]" if as_list else "\n".join(texts)
    rows = list(piped(text.replace("\n", "\r\n").encode(), size=size))
    assert [row.data for row in rows] == data
    assert [row.line for row in rows] == [
        1 + sum(text.count("\n") + 1 for text in texts[:n]) for n in range(len(texts))
    ]


@quick
@given(objects, st.integers(1), st.sampled_from(["", *'[]{},:"\\\n1x']), st.integers(1, 40))
def test_a_damaged_list_is_refused_exactly_when_parse_json_refuses(piped, data, at, mark, size):
    text = json.dumps(data)
    at = 1 + at % (len(text) - 1)
    text = text[:at] + mark + text[at + 1 :]
    expected = got = None
    with suppress(InputError):
        expected = parse_json(text)
    with suppress(InputError):
        got = [row.data for row in piped(text.encode(), size=size)]
    assert got == (expected if expected and all(type(x) is dict for x in expected) else None)


def test_a_line_is_yielded_before_the_next_is_asked_for(piped):
    blocks = iter([b"{}\n", b'{"a": "a long beginning', b'"}\n', b"unread"])
    rows = piped(blocks)
    assert [next(rows).data, next(rows).data] == [{}, {"a": "a long beginning"}]
    assert next(blocks) == b"unread"
    rows.close()


def test_long_lines(read):
    data = {"text": 'say "é"\n' * 300_000}
    rows = read("log", f"{json.dumps(data)}\n" * 2)
    assert [(row.line, row.data) for row in rows] == [(1, data), (2, data)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[{},\n{"a": 1,\n"\\u0061": 2}]',
            "3: a: this key appears twice (the row starts on line 2)",
        ),
        ('{"a": 1, "a": 2, "b": x}', "1: a: this key appears twice"),
        ('{"a": {\n"b": [1, NaN]}}', "2: a.b[1]: not valid JSON: NaN is not a number"),
        ('{"a": "\\ud83d\\ude00",\n"b": "\\ud800"}', "2: b: \\ud800 is half of a character"),
        ('{"\\udc00": 1}', "1: \\udc00 is half of a character"),
        ('{"a":' + "[" * 64 + "]" * 64 + "}", "1: a: nested deeper than 64 levels"),
        ('{"a": ' + "1" * 5000 + "}", "1: a: a number has too many digits"),
        ('{\n"a": True\n}', "2: a: not valid JSON: expecting value at 'True'"),
        ('{"a": "b\n{}', "1: a: not valid JSON: the line ends inside a string"),
        ('{}\n{"a": 1\n\n', "2: a: not valid JSON: the file ends inside an object"),
        ("{}\n3\n", "2: expected a JSON object in {braces}, got '3'"),
        ("[{},\nnull]", "2: expected a JSON object"),
        ("[{},]", "1: expected a JSON object"),
        ("[{}\n{}]", "2: expected ',' or ']' in the JSON list, got '{"),
        ("[{}", "1: expected ',' or ']' in the JSON list, got the end of the file"),
        ("[{}]\n[{}]", "2: expected nothing after the JSON list"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_line_and_field(read, piped, text, message):
    with pytest.raises(InputError, match=re.escape(f"a.json, line {message}")):
        read("a.json", text)
    with pytest.raises(InputError, match=re.escape(f"<stdin>, line {message}")):
        list(piped(text.encode()))


def test_the_deepest_nesting_allowed(read):
    assert read("a.json", '[{"a":' + "[" * 63 + "]" * 63 + "}]")
