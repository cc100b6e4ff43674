import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import InputError, replace
from peaslab.evidence.stored import Stored, read_stored, store


@pytest.fixture
def folder(tmp_path):
    return tmp_path


@pytest.fixture
def record(folder, recorded):
    store(folder, recorded.done.record)
    return recorded.done.record


def test_a_removed_or_added_case_is_one_difference(folder, record):
    fewer = replace(record, cases=record.cases[1:])
    assert read_stored(folder).differences(fewer) == ["cases[rich]: removed"]
    store(folder, fewer)
    assert read_stored(folder).differences(record) == ["cases[rich]: added"]


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ('"version": 1', '"version": true', "version: recorded true, now 1"),
        ('"version": 1', '"version": 1, "signedBy": "x"', 'signedBy: removed "x"'),
        (
            '"version": 1',
            '"version":1',
            "the values are the same, but their order or layout is not",
        ),
        ('"step": 1', '"step": 2', "cases[rich].candidate.trace[0].step: recorded 2, now 1"),
    ],
)
def test_an_edit_is_pinpointed(folder, record, old, new, difference):
    (folder / "record.json").write_text(record.encode().decode().replace(old, new, 1))
    assert read_stored(folder).differences(record) == [difference]


@pytest.mark.parametrize("text", [b"", b"[]", b"<<<<<<< ours", b"\xff", b'{"a": 1, "a": 2}'])
def test_an_unreadable_record_is_bad_input(folder, text):
    (folder / "record.json").write_bytes(text)
    with pytest.raises(InputError, match=r"record\.json: .*restore it"):
        read_stored(folder)


def test_whatever_replaces_a_part_of_the_record_is_named(record):
    values = st.recursive(
        st.none() | st.booleans() | st.integers(0, 2) | st.text(max_size=2),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "total"]), inner),
        max_leaves=6,
    )
    data = json.loads(record.encode())

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(sorted(data.keys() - {"seal"})), values)
    def check(key, value):
        found = Stored(b"", data | {key: value}).differences(record)
        changed = json.dumps(value) != json.dumps(data[key])
        assert all(line.startswith(key) == changed for line in found)

    check()


def test_an_edited_reason_is_caught_and_called_out_by_the_next_update(desk):
    desk.update("Cut a corner.")
    desk.edit("record.json", "Cut a corner.", "Tidy up.")
    done = desk.review()
    assert (done.decision, len(done.differences)) == ("FAILED", 1)
    assert "edited by hand" in done.differences[0]
    assert "edited by hand" in desk.update().record.updates[-1].weakenings[0]
