from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import InputError
from peaslab.core.values import decoder, parse_json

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
