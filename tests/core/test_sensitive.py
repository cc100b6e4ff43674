from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import Sensitive, Value
from peaslab.core.sensitive import HIDDEN, Secrets


class Private(Value):
    texts: Sensitive[tuple[str, ...]]


@settings(derandomize=True, database=None)
@given(st.lists(st.text("AB", min_size=4, max_size=7), max_size=4), st.text("AB", max_size=30))
def test_exactly_the_characters_of_each_copy_are_hidden_even_where_copies_overlap(values, text):
    places = [(at, value) for value in values for at in range(30) if text.startswith(value, at)]
    covered = {at + offset for at, value in places for offset in range(len(value))}
    secrets = Secrets(Private(tuple(values)))
    kept = "".join(char for at, char in enumerate(text) if at not in covered)
    assert secrets.hide(text).replace(HIDDEN, "") == kept
    assert secrets.found_in(text) == bool(covered)
