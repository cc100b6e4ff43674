import re
from itertools import chain, repeat

import pytest

from peaslab.core.errors import InputError
from peaslab.core.values import Value
from peaslab.files.rows import read_rows


class Pair(Value):
    name: str
    size: int


FORMATS = ['{"name": "é", "size": 1}\n', '[{"name": "é", "size": 1}]', "name,size\né,1\n"]


@pytest.mark.parametrize("text", FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_content_decides_format_and_encoding(piped, text, encoding):
    [row] = piped(f"\r\n \r\n{text}".encode(encoding), Pair)
    assert (row.file, row.data) == ("<stdin>", {"name": "é", "size": 1})
    assert row.line == (4 if text.startswith("name") else 3)


def test_the_name_settles_what_content_cannot(read):
    assert read("a.csv", "[Draft] sizes\nname,size\na,1", Pair)[0].line == 3
    assert read("a.csv", FORMATS[1], Pair)[0].line == 1
    with pytest.raises(InputError, match="line 1: expected a JSON object"):
        read("a.JSONL", FORMATS[2], Pair)
    with pytest.raises(InputError, match="line 1: expected a JSON object"):
        read("a.csv", FORMATS[2])


def test_errors_name_the_row(read):
    rows = read("a.json", "[\n{}, {},\n{}]")
    assert [str(row.error("x: missing")) for row in rows] == [
        "a.json, line 2: x: missing",
        "a.json, line 2, object 2: x: missing",
        "a.json, line 3: x: missing",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "a: it is empty"),
        (b"\xef\xbb\xbf \n", "a: it is empty"),
        (b"[ ]", "a: there are no rows"),
        (b"name,size\n,\n", "a: there are no rows"),
        (b"PK\x03\x04\x14\x00", "a, line 1: not readable as text"),
        (b"name,size\na\x00,1", "a, line 2: not readable as text"),
        (
            b"name,size\r\na,1\r\xe9,2\r\n",
            "a, line 3: not readable as text; save the file as UTF-8",
        ),
        ("name,size\na,1\n".encode("utf-16-be"), "a, line 1: not readable as text"),
        (b"\xef\xbb\xbfname,size\na,1\n\xc3", "a, line 3: not readable as text"),
        ("name,size\na,1\n".encode("utf-16") + b"\x00\xdca\x00", "a, line 3: not readable as text"),
    ],
)
def test_files_without_readable_rows(read, content, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        read("a", content, Pair)


def test_big_endian_utf_16(read):
    assert read("a", f"\ufeff{FORMATS[2]}".encode("utf-16-be"), Pair)[0].data["name"] == "é"


def test_the_rows_before_bad_bytes_are_given(piped):
    rows = piped(b'{"a": 1}\n{"a": "\xe9"}\n', size=100)
    assert next(rows).data == {"a": 1}
    with pytest.raises(InputError, match="line 2: not readable as text"):
        next(rows)


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(InputError, match="nothing: no such file"):
        next(read_rows(str(tmp_path / "nothing")))
    with pytest.raises(InputError, match="is a directory"):
        next(read_rows(str(tmp_path)))


def test_progress_is_occasional_and_complete(read):
    seen = []
    read("a", FORMATS[0] * 20_000, progress=seen.append)
    assert 1 < len(seen) < 10
    assert seen[-1] == len(FORMATS[0].encode()) * 20_000


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b'{}\n{"a": "', b"x", "line 2: this row is longer than the limit of 16 MiB"),
        (b'[{"a":', b"\n", "line 1: this row is longer"),
        (b'{"a":', b"[", "line 1: a: nested deeper than 64"),
        (b"[", b"[", "line 1: expected a JSON object"),
        (b"name,size\n", b"x", "line 2: this row is longer"),
        (b'name,size\n"a,1\n', b"b" * 61 + b",1\n", "line 2: .* quote .* never closed"),
    ],
)
def test_endless_input_is_refused(piped, start, filler, message):
    blocks = chain([start], repeat(filler * (2**16 // len(filler))))
    with pytest.raises(InputError, match=message):
        list(piped(blocks, Pair))


@pytest.mark.parametrize(
    ("start", "row"), [(b"[", b'{"size": 1},'), (b"{}\n", b"{}\n"), (b"name,size\n", b"a,1\n")]
)
def test_endless_rows_stream(piped, start, row):
    rows = piped(chain([start], repeat(row)), Pair)
    assert len([next(rows) for _ in range(1000)]) == 1000
    rows.close()
