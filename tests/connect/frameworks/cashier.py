"""A task with its tools, and a command that plays one run of a scripted model against it.

A script is a list of the model's replies, each a list of `[name, arguments as text, call id]`.
Each `with_*.py` has `play(session, script, resume)`. It keeps the conversation in the current
folder, and gives what the model was told so far and the ticket at which the run paused.
"""

import json
import sys
from pathlib import Path

from peaslab import Allow, Ask, Limit, Once, Read, Task
from peaslab.files.code import load_module
from peaslab.live import Runtime


class Balance(Read):
    """What is left."""


class Pay(Once):
    """Send money."""

    amount: int
    config: str = ""  # A name that LangChain has a use for.


def cap(request, pay: Pay):
    return Limit(key="all", amount=pay.amount, cap=100)


def large(request, pay: Pay):
    return Ask("large", "That is a lot.") if pay.amount > 40 else Allow()


task = Task(name="till", actions=[Balance, Pay], guards=[cap, large])


def paid():
    return [int(word) for word in Path("paid").read_text().split()] if Path("paid").exists() else []


def balance(call):
    return 100 - sum(paid())


def pay(call):
    if call.args.config == "break":
        raise RuntimeError("the password is hunter2")
    with Path("paid").open("a") as file:
        print(call.args.amount, file=file)


def play(framework, script, resume=False, **options):
    name, _, mode = framework.partition(":")
    driver = load_module(str(Path(__file__).with_name(f"with_{name}.py")))
    with Runtime(task, {"balance": balance, "pay": pay}) as runtime:
        session = runtime.open({"id": "chat"})
        told, ticket = driver.play(session, iter(script), resume, *filter(None, [mode]), **options)
    return [json.loads(text) for text in told], ticket


if __name__ == "__main__":
    print(json.dumps(play(sys.argv[1], *json.loads(sys.argv[2]))))
