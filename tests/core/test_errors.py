import json
import pickle
from importlib import import_module

import pytest

from peaslab import InputError
from peaslab.core.errors import TaskError, explain, needs


def explained(function):
    try:
        function()
    except Exception as error:
        return explain(error)
    pytest.fail("nothing was raised")


def test_an_error_is_placed_in_the_users_code_and_not_in_a_library():
    def parse():
        json.loads("")

    line = parse.__code__.co_firstlineno + 1
    assert explained(parse).startswith("JSONDecodeError: Expecting value")
    assert explained(parse).endswith(f"(test_errors.py, line {line})")


def test_an_error_with_a_broken_message_is_still_explained():
    class Garbled(Exception):
        def __str__(self):
            return self.missing

    assert explain(Garbled()) == "Garbled"
    assert explain(ValueError("\ud800")) == "ValueError: \\ud800"


def test_a_task_error_survives_the_trip_to_another_process():
    error = pickle.loads(pickle.dumps(TaskError("desk", ["a", "b", "a"])))
    assert isinstance(error, ValueError)
    assert str(error) == "task 'desk' has 2 mistakes:\n  - a\n  - b"


def test_a_missing_extra_prints_the_install_command():
    with (
        pytest.raises(InputError, match=r'needs absent_module.*pip install "starlette[^"]+" "uvi'),
        needs("serve"),
    ):
        import_module("absent_module")
