from collections.abc import Mapping
from decimal import Decimal
from types import MappingProxyType
from typing import Annotated, Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import InputError, Meta, Value, convert
from peaslab.core.values import decoder, parse_json, to_json

keys = st.sampled_from(['"a"', '"\\u0061"', '"b"', '":"', '"\\ud800"', "a"])
values = st.sampled_from(
    ["1", "-0", "1.0", "1e999", "NaN", "9" * 30, "9" * 5000, '"x:y"', '"\\udc00"', '"\t"', "{}", ""]
)


def outcome(text):
    try:
        return repr(parse_json(text))
    except InputError:
        return "refused"


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(keys, values), max_size=3))
def test_a_flat_object_means_the_same_alone_as_in_a_list(pairs):
    text = "{" + ", ".join(f"{key}: {value}" for key, value in pairs) + "}"
    assert outcome(text) == outcome(f"[{text}]").strip("[]")


@pytest.mark.parametrize("text", ['"NaN"', '"Infinity"', "[", "true"])
def test_a_decoder_refuses_what_convert_would(text):
    with pytest.raises(InputError):
        decoder(Decimal)(text)


NAN = float("nan")


class Bag(Value):
    content: int = 0


class Split(Value):
    first: Bag
    second: Bag
    share: float


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (float | None, NAN),
        (Annotated[float, Meta(description="A share.")], NAN),
        (tuple[int, float], [1, NAN]),
        (frozenset[float], [NAN]),
        (Mapping[str, float], {"a": NAN}),
        (Split, {"share": NAN, "first": {}, "second": {}}),
        (Any, {"a": [NAN]}),
    ],
)
def test_a_number_that_no_comparison_would_stop_is_refused_wherever_it_stands(kind, data):
    with pytest.raises(InputError, match="expected a finite number"):
        convert(data, kind)


def test_a_decimal_too_large_for_a_float_is_still_finite():
    assert convert("1e400", Decimal) == Decimal("1e400")


def test_any_mapping_is_read_and_its_keys_may_be_numbers():
    assert convert(MappingProxyType({"1": 2}), Mapping[int, int]) == {1: 2}


def test_an_object_that_is_no_data_is_bad_input():
    with pytest.raises(InputError, match="not plain data"):
        convert([object()], tuple[int, ...])


@pytest.mark.parametrize(("opens", "closes"), [("[", "]"), ('{"a":', "}")])
def test_nesting_stops_at_64_levels(opens, closes):
    assert parse_json(f"[[], {opens * 63}1{closes * 63}]")
    with pytest.raises(InputError, match="nested deeper than 64 levels"):
        parse_json(f"{opens * 65}1{closes * 65}")


def test_half_a_character_is_refused_and_a_whole_one_is_not():
    assert parse_json(r'"\ud83d\ude00"') == "\U0001f600"
    with pytest.raises(InputError, match="half of a character"):
        parse_json(r'"\ud83d"')


class Box(Value):
    content: Any


def test_json_does_not_depend_on_the_order_of_a_set_or_mapping():
    assert to_json({"b": frozenset({8, 1}), "a": 0}) == b'{"a":0,"b":[1,8]}'
    bags = frozenset(Bag(n) for n in range(6))
    assert parse_json(to_json(Box(({"k": bags, (1, 2): 3},))).decode()) == {
        "content": [{"k": [{"content": n} for n in range(6)], "[1,2]": 3}]
    }


@pytest.mark.parametrize("key", [float, Decimal])
def test_nan_is_no_key_either(key):
    assert convert({"1.5": 1}, Mapping[key, int]) == {1.5: 1}
    with pytest.raises(InputError, match="finite"):
        convert({"NaN": 1}, Mapping[key, int])
