"""Whatever has happened to a review's files, they are read or are bad input."""

import json
import tomllib
from contextlib import suppress

import pytest
from mutations import altered, damaged

from peaslab import InputError
from peaslab.evidence.config import read_config
from peaslab.evidence.note import read_note
from peaslab.evidence.signatures import Statement, check_signatures, sign
from peaslab.evidence.signers import read_signers
from peaslab.evidence.stored import read_stored
from peaslab.evidence.weakenings import weakenings

CONFIG = """
baseline = { task = "pay.py:task", policy = "pay.py:policy", set = { amount = 1 } }
tests = ["*.py"]
sources = ["**/*.csv"]
made_up = ["test-*"]
verify = { episodes = 2, faults = ["lost"] }
"""
NOTE = 'brief = """Pay\nless."""\nai = { tool = "none", date = "2027-01-01" }'


def toml(data):
    if isinstance(data, dict):
        return f"{{{', '.join(f'{key} = {toml(item)}' for key, item in data.items())}}}"
    return f"[{', '.join(map(toml, data))}]" if isinstance(data, list) else json.dumps(data)


def json_samples(text):
    return [*damaged(text), *(json.dumps(data).encode() for data in altered(json.loads(text)))]


@pytest.mark.parametrize(
    ("name", "more", "read"), [("review.toml", CONFIG, read_config), ("note.toml", NOTE, read_note)]
)
def test_toml(desk, name, more, read):
    desk.add(name, more)
    text, good = desk.read(name), read(desk.folder)
    (desk.folder / name).write_text(text, "utf-16")
    assert read(desk.folder) == good
    samples = [*damaged(text.encode())]
    for data in altered(tomllib.loads(text)):
        samples.append("\n".join(f"{key} = {toml(item)}" for key, item in data.items()).encode())
    complaints = []
    for sample in samples:
        (desk.folder / name).write_bytes(sample)
        try:
            read(desk.folder)
        except InputError as error:
            complaints.append(str(error))
    assert all(text.startswith(str(desk.folder / name)) for text in complaints)


def test_a_changed_record_neither_reproduces_nor_is_updated_in_silence(recorded, tmp_path):
    record = recorded.done.record
    for sample in json_samples(good := record.encode()):
        (tmp_path / "record.json").write_bytes(sample)
        with suppress(InputError):
            stored = read_stored(tmp_path)
            assert bool(stored.differences(record)) == (sample.replace(b"\r\n", b"\n") != good)
            assert stored.record == record or any(weakenings(stored.record, record))


def test_a_changed_statement_never_counts(tmp_path, keys):
    statement = Statement("review", "reviewer", "It is sound.", 0, "hash")
    path, signers = sign(tmp_path, statement, keys["a"], [], None), keys.allow(("*r", "a"))
    for sample in json_samples(path.read_bytes())[::3]:
        path.write_bytes(sample)
        [found] = check_signatures(tmp_path, "hash", ["ada"], signers)
        assert found.problem or found.statement == statement


def test_a_changed_list_of_signers_never_forgets_whose_key_it_is(tmp_path, keys):
    sign(tmp_path, Statement("review", "reviewer", "It is sound.", 0, "hash"), keys["a"], [], None)
    good = keys.allow(('reviewer namespaces="peaslab-review"', "a"), ("ada", "a")).text
    authors_line = good.splitlines()[1]
    for sample in [good.decode().encode("utf-16"), *list(damaged(good))[::3]]:
        (tmp_path / "list").write_bytes(sample)
        with suppress(InputError):
            signers = read_signers(tmp_path / "list")
            [found] = check_signatures(tmp_path, "hash", ["ada"], signers)
            assert found.problem or authors_line not in signers.text.splitlines()
