"""Whatever a server lists, the draft is a task that says just that, and allows nothing."""

import ast
import sys
from types import ModuleType
from unittest.mock import patch

from hypothesis import example, given, settings
from hypothesis import strategies as st
from mcp.types import Tool, ToolAnnotations

from peaslab.connect.mcp.draft import draft
from peaslab.connect.mcp.upstream import _arguments
from peaslab.core.schemas import tool_schemas
from peaslab.policies import Proposal

AWKWARD = ['"""\nraise SystemExit\n"""', "\\", "'\"", "a\u202eb", "\r# x", "x " * 100, "y" * 200]
AWKWARD += ["class", "None", "str", "on_result", "ends", "Task", "task", "a_b", "aB", "1", "", "é"]
texts = st.sampled_from(AWKWARD) | st.text(max_size=8)
kinds = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object", 7])
schemas = st.recursive(
    st.none() | st.fixed_dictionaries({}, optional={"type": kinds | st.lists(kinds, max_size=2)}),
    lambda inner: st.fixed_dictionaries(
        {"type": st.sampled_from(["array", "object", None])},
        optional={
            "items": inner,
            "properties": st.dictionaries(texts, inner, max_size=3),
            "required": st.lists(texts, max_size=2),
            "anyOf": st.tuples(inner, st.just({"type": "null"})).map(list),
            "enum": st.lists(texts | st.integers(), max_size=2),
            "description": texts,
        },
    ),
    max_leaves=4,
)


def tool(name, properties, required=(), description=None):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    hint = ToolAnnotations(read_only_hint=True)
    return Tool(name=name, description=description, input_schema=schema, annotations=hint)


def load(source):
    module = ModuleType("drafted")
    with patch.dict(sys.modules, drafted=module):
        exec(source, vars(module))
        return module.task, tool_schemas(module.task)


tools = st.builds(
    tool, texts, st.dictionaries(texts, schemas, max_size=4), st.lists(texts, max_size=2), texts
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(tools, min_size=1, max_size=3, unique_by=lambda tool: tool.name))
@example([tool(text, {k: {"type": "string"} for k in AWKWARD}, [], text) for text in AWKWARD])
def test_the_servers_text_stays_text(listed):
    source = draft("name", listed)
    assert source.replace("\n", "").isprintable()
    calls = [node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    assert {ast.unparse(call) for call in calls} <= {"Deny", "Meta", "Task", "msgspec.field"}

    task, _ = load(source)
    for actuator, given_tool in zip(task.plan.by_name.values(), listed, strict=True):
        assert actuator.name == given_tool.name or not given_tool.name
        assert (actuator.type.__doc__ or "").split() == given_tool.description.split()
        assert set(actuator.type.__struct_encode_fields__) <= set(
            given_tool.input_schema["properties"]
        )
        assert actuator.effect == "once"
        assert not task.decide(None, Proposal(actuator.name, {})).goes_ahead


def test_a_null_that_may_mean_something_is_refused_and_not_dropped():
    nullable = {"type": ["string", "null"]}
    none = {"type": "object", "properties": {"a": {}}}
    properties = {"owner": nullable, "note": nullable | {"default": None}, "none": none}
    task, _ = load(draft("x", [tool("edit", properties)], trust_read_only=True))
    assert not task.decide(None, Proposal("edit", {"owner": None})).allowed
    action = task.decide(None, Proposal("edit", {"note": None})).action
    assert _arguments(action) == {}
    assert task.decide(None, action).allowed  # As when it comes back from the journal.


def test_arguments_reach_the_server_as_they_were_given():
    edit = {"type": "object", "properties": {"old_text": {"type": "string"}, "all": {}}}
    properties = {
        "dry-run": {"type": "boolean"},
        "from": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "edits": {"type": "array", "items": edit},
        "sortBy": {"enum": ["name", "size"]},
        "extra": {"type": "object"},
    }
    task, (schema,) = load(draft("x", [tool("a.b/c", properties, ["from"])], trust_read_only=True))
    assert (schema.effect, schema.input_schema["required"]) == ("read", ["from"])
    for args in [
        {"from": None},
        {"from": 5, "dry-run": True, "edits": [{"old_text": "a"}], "extra": {"x": [None]}},
    ]:
        decision = task.decide(None, Proposal("a.b/c", args))
        assert _arguments(decision.action) == args
    assert not task.decide(None, Proposal("a.b/c", {"from": 1, "sortBy": "age"})).allowed
