"""A task with no request type, and its tools."""

import time
from pathlib import Path

from peaslab import Allow, Ask, End, Limit, Once, Read, Stop, Task, Value


class Balance(Read):
    pass


class Pay(Once):
    amount: int
    slow: bool = False


class Quit(End):
    ends = Stop("done", "quit")


class Nothing(Value):
    pass


def cap(request, pay: Pay):
    return Limit(key=request.id, amount=pay.amount, cap=100)


def large(request, pay: Pay):
    return Ask("large") if pay.amount > 50 else Allow()


def task(blind: bool = False):
    sensor = (lambda facts: Nothing()) if blind else None
    actions = [Balance, Pay, Quit]
    return Task(name="bank", actions=actions, guards=[cap, large], sensor=sensor, max_steps=3)


def balance(call):
    return {"left": "plenty"}


def pay(call):
    with Path("effects").open("a") as file:
        print("pay", call.args.amount, file=file)
    while call.args.slow and not Path("go").exists():
        time.sleep(0.01)
