from typing import Annotated

from peaslab import Meta, Read, Task, Value
from peaslab.core.schemas import tool_schemas


class Place(Value):
    post_code: str


class Find(Read):
    """Find shops.

    The nearest comes first.
    """

    near: Place
    at_most: Annotated[int, Meta(gt=0, description="How many.")] = 3


class Walk(Read):
    rest: "Walk | None" = None


class Ping(Read):
    pass


find, walk, ping = tool_schemas(Task(name="shops", actions=[Find, Walk, Ping]))


def test_a_tool_has_the_name_docstring_and_effect_of_its_action():
    assert (find.name, find.effect) == ("find", "read")
    assert find.description == "Find shops.\n\nThe nearest comes first."
    assert ping.description == ""


def test_a_schema_is_an_object_with_json_names_and_constraints():
    schema = find.input_schema
    assert (schema["type"], schema["required"]) == ("object", ["near"])
    assert schema["additionalProperties"] is False
    assert schema["properties"]["atMost"] == {
        "description": "How many.",
        "type": "integer",
        "exclusiveMinimum": 0,
        "default": 3,
    }


def test_a_schema_holds_what_it_refers_to_and_no_more():
    assert find.input_schema["properties"]["near"] == {"$ref": "#/$defs/Place"}
    assert list(find.input_schema["$defs"]) == ["Place"]
    assert list(walk.input_schema["$defs"]) == ["Walk"]
    assert "$defs" not in ping.input_schema
