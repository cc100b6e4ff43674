"""Tools for the refund desk, which write what they do to a file."""

from pathlib import Path


def lookup(call):
    print("A tool may print.")
    customer = {"A-1": "buyer", "B-2": "somebody-else"}.get(call.args.order)
    return customer and {"id": call.args.order, "customer": customer, "paid": 100}


async def refund(call):
    with Path("effects").open("a") as file:
        print("refund", call.args.amount, file=file)
