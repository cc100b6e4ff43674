import csv
import io
import re
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab.core.errors import InputError
from peaslab.core.values import Value, convert

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


class Case(Value):
    id: str
    has_location: bool
    recorded_at_ms: int | None


class Colour(Enum):
    RED = 1


class Order(Value):
    paid: int
    note: str = "none"
    parent: "Order | None" = None


class Sale(Value):
    id: str
    order: Order | None


HEADER = "id,hasLocation,recordedAtMs\n"
CLEAN = f"{HEADER}a,true,5\nb,false,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("true", "TRUE").replace("false", "False"),
        CLEAN.replace("5", "5.0"),
        CLEAN.replace("a,true", ' "a" , "true"  '),
        CLEAN.replace(HEADER, 'ID,Has Location,"recorded\nat_ms"\n'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        'Cases,,\n"Monday" export\n\n' + CLEAN,
        "Cases, by id\n" + CLEAN.replace(",", ";"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
    ],
)
def test_saved_forms_give_the_clean_result(read, text):
    assert [row.data for row in read("a.csv", text, Case)] == [
        {"id": "a", "hasLocation": True, "recordedAtMs": 5},
        {"id": "b", "hasLocation": False, "recordedAtMs": None},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,hasLocaton\n", "1: unknown column 'hasLocaton'; did you mean 'hasLocation'?"),
        ("Title\nid,hasLocation\n", "2: missing column 'recordedAtMs'"),
        ("id,ID\n", "1: column 'id' appears twice"),
        ("a,true,5\n", "1: expected JSON, or CSV with a header that names its columns: id, "),
        ("z,true,5\n" + CLEAN, "1: this could be data, but the header is on line 2"),
        ("Title\nz,maybe,\n" + CLEAN, "2: this could be data"),
        (",true\n" + CLEAN, "1: this could be data"),
        (CLEAN + CLEAN, "4: the header appears again"),
        (CLEAN + "c,true\n", "4: expected 3 cells, got 2"),
        (HEADER + "c,true,1,234\n", "2: expected 3 cells, got 4"),
        (CLEAN + "c,true,1,\n", "4: expected 3 cells, got 4"),
        (f",{HEADER}0,a,true,5\n", "2: '0' is in a column with no heading"),
        (CLEAN + '"c,true,5\nd,true,5\n', "4: bad quoting"),
        (CLEAN + '"c,true,5\n"d",true,5\n', "4: bad quoting"),
        (HEADER + '"a\nb",true,5\nc,,5\n', "4: hasLocation: the cell is empty"),
    ],
)
def test_errors_name_line_and_fix(read, text, message):
    with pytest.raises(InputError, match=re.escape(f"a.csv, line {message}")):
        read("a.csv", text, Case)


def cell(read, hint, text, separator=","):
    kind = msgspec.defstruct("Kind", [("id", str), ("x", hint)], bases=(Value,))
    text = text.replace('"', '""')
    [row] = read("a.csv", f'id{separator}x\na{separator}"{text}"', kind)
    return convert(row.data, kind).x


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        (str, "007", "007"),
        (str, 'a "," b', 'a "," b'),
        (str | None, "null", "null"),
        (int, "-9007199254740993", -9007199254740993),
        (Annotated[int, msgspec.Meta(description="n")] | None, "NULL", None),
        (int | str, "3", 3),
        (int | str, "three", "three"),
        (float, "1.234", 1.234),
        (float, "0,125", 0.125),
        (float, "1E-05", 0.00001),
        (Decimal, "19,90", Decimal("19.90")),
        (Literal[1, "b", None], "1", 1),
        (Literal[1, "b", None], "", None),
        (Colour, "1", Colour.RED),
        (tuple[int, ...], "[1, 2]", (1, 2)),
        (Order, '{"paid": 3}', Order(3)),
    ],
)
def test_cells_take_their_fields_type(read, hint, text, value):
    got = cell(read, hint, text)
    assert (got, type(got)) == (value, type(value))


@pytest.mark.parametrize(
    ("hint", "text", "message"),
    [
        (bool, "1", "expected true or false, got '1'"),
        (bool | None, "yes", "expected true or false, got 'yes'"),
        (int | None, "1.79876E+12", "'1.79876E+12' may have lost digits; format the column"),
        *((int, text, "expected a whole number") for text in ["1.234", "1,234", "1.000", "1_0"]),
        (float, "1,234", "'1,234' can be read in two ways; write 1234 or 1,2340"),
        (float, "1.234", "'1.234' can be read in two ways"),
        (float, "nan", "expected a number"),
        (Literal["ok", "conflict"], "OK", "'OK' is not allowed; did you mean 'ok'?"),
        (tuple[int, ...], "1, 2", "not valid JSON"),
    ],
)
def test_cells_are_never_guessed(read, hint, text, message):
    with pytest.raises(InputError, match=re.escape(f"line 2: x: {message}")):
        cell(read, hint, text, ";")


def test_dotted_columns(read):
    rows = read("a.csv", "id,Order.Paid,order.note\na,1,x\nb,2,\nc,,\n", Sale)
    assert [convert(row.data, Sale).order for row in rows] == [Order(1, "x"), Order(2), None]
    with pytest.raises(InputError, match=r"missing column 'order\.paid'"):
        read("a.csv", "id,order.note\na,x\n", Sale)
    with pytest.raises(InputError, match="overlap"):
        read("a.csv", "id,order,order.paid\n", Sale)


def test_a_title_that_reads_as_a_row_is_refused(read):
    kind = msgspec.defstruct("Kind", [("id", str)], bases=(Value,))
    with pytest.raises(InputError, match="line 1: this could be data"):
        read("a.csv", "first\nid\nsecond\n", kind)


def test_extra_columns_stay_flat(read):
    extra = {"expect": str, "expect.drafts": Any, "answer": str}
    text = "paid,Expect,expect.drafts\n1,2,3\n1,,\n1,,some\n1,,TRUE\n"
    assert [row.data for row in read("a.csv", text, Order, extra=extra)] == [
        {"paid": 1, "expect": "2", "expect.drafts": 3},
        {"paid": 1},
        {"paid": 1, "expect.drafts": "some"},
        {"paid": 1, "expect.drafts": True},
    ]


ids = st.text('ab é,;|\t"\n', min_size=1).map(str.strip).filter(bool)
cases = st.lists(st.tuples(ids, st.booleans(), st.none() | st.integers()), min_size=1, max_size=5)


@quick
@given(cases, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_what_the_csv_module_writes_comes_back(piped, data, separator, quoting):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting)
    writer.writerows([HEADER.strip().split(","), *data])
    rows = piped(out.getvalue().encode(), Case, size=7)
    assert [tuple(row.data.values()) for row in rows] == data


@quick
@given(st.lists(st.sampled_from([HEADER, "sep=", "a", "true", "5", *',;\t"\n\r []{\\'])))
def test_any_text_gives_rows_or_an_input_error(piped, pieces):
    with suppress(InputError):
        list(piped("".join(pieces).encode(), Case, size=5))
