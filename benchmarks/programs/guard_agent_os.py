"""agent-os-kernel's `PolicyEvaluator` with three deny rules."""

import workload
from agent_os.policies import PolicyDocument, PolicyEvaluator


def deny(field, operator, value):
    condition = {"field": field, "operator": operator, "value": value}
    return {"name": f"{field}-{operator}", "condition": condition, "action": "deny"}


rules = [
    deny("lookup_ok", "eq", False),
    deny("age_ms", "lt", 0),
    deny("age_ms", "gt", workload.MAX_AGE_MS),
]
evaluator = PolicyEvaluator([PolicyDocument(name="freshness", rules=rules)])


def permits(ok, age_ms):
    return evaluator.evaluate({"tool_name": "draft", "lookup_ok": ok, "age_ms": age_ms}).allowed


workload.time_guard(permits)
