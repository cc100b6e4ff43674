"""The read of mcp_bare.py, as a task with one guard and as its tool."""

from peaslab import Allow, Deny, Read, Task


class Lookup(Read):
    order: str


def ours(request, lookup: Lookup):
    return Allow() if lookup.order.startswith("A-") else Deny("not-ours")


task = Task(name="orders", actions=[Lookup], guards=[ours])


def lookup(call):
    return {"order": call.args.order, "paid": 100}
