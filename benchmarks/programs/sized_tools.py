"""Tools for sized.py that do no I/O."""


def fetch(call):
    owners = (f"user-{n * 7919 % 10**6}@example.com" for n in range(call.request.rows))
    return [{"number": number, "owner": owner} for number, owner in enumerate(owners)]


def pay(call):
    pass
