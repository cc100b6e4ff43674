"""Each feature through each interface, at a size and at ten times that size.

A job is a function of the size, which runs in an empty folder and gives its seconds. A command's
include starting Python.
"""

import asyncio
import json
import subprocess
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import httpx
from harness import HERE, PEAS, Row, captured, goal, output
from mcp import Client, StdioServerParameters

from peaslab import load_task, simulate, verify
from peaslab.live import Runtime
from peaslab.policies import Proposal

TASK, TOOLS = str(HERE / "programs" / "sized.py"), str(HERE / "programs" / "sized_tools.py")
JOBS = {}


def job(name, **sizes):
    """`sizes` has the smaller size of each thing that grows."""

    def register(function):
        for grows, size in sizes.items():
            JOBS[name, grows] = function, size
        return function

    return register


def timed(work):
    start = perf_counter()
    assert work(), "wrong answer"
    return perf_counter() - start


def peas(*args, says, codes=(0,)):
    used, printed = captured(PEAS, *args, codes=codes)
    assert says in printed, printed[-1000:]
    return used.seconds


def request(number=0, steps=1, rows=0):
    return {"id": f"job-{number}", "payments": steps, "rows": rows}


def requests(episodes=1, more=(), **size):
    lines = (json.dumps(request(number, **size) | dict(more)) + "\n" for number in range(episodes))
    Path("jobs.jsonl").write_text("".join(lines))
    return "jobs.jsonl"


@job("`simulate`", steps=2_000, rows=5_000, actions=50)
def simulation(actions=0, **size):
    def work():
        return simulate(load_task(TASK, {"actions": str(actions)}), request(**size)).to_dict()

    return timed(lambda: work()["status"] == "closed")


@job("`peas run --html`", steps=200, rows=2_000, episodes=500)
def run(**size):
    return peas("run", TASK, requests(**size), "--html", "run.html", says="closed (done)")


@job("`verify`", amounts=20, actions=50)
def search(**size):
    settings = {name: str(value) for name, value in {"steps": 1, **size}.items()}
    return timed(lambda: verify(load_task(TASK, settings)))


@job("`peas verify --html`", steps=20)
def search_command(steps):
    options = ["--max-steps", steps, "--faults", "none", "--html", "v.html"]
    return peas("verify", TASK, *options, says="holds")


@job("`peas audit --html`", steps=1_000)
def audit(steps):
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": '{"amount":1}'}}
    turn = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "null"},
    ]
    Path("log.json").write_text(json.dumps({"id": "chat", "messages": turn * steps}))
    return peas("audit", TASK, "log.json", "--html", "a.html", says=f"{steps:,} calls")


@job("`peas review`", episodes=200)
def review(episodes):
    Path("task.py").write_text(Path(TASK).read_text().replace("steps: int = 10**6", "steps=3"))
    file = requests(episodes, {"expect": "closed"})
    cases = f'{{ file = "{file}", visibility = "author-visible" }}'
    Path("review.toml").write_text(f'candidate = "task.py"\ncases = [{cases}]\n')
    return peas("review", ".", "--update", "--reason", "Size.", says="REVIEW_REQ", codes=(2,))


@job("`Session.submit`, with keys", steps=500)
def session(steps):
    with Runtime(load_task(TASK), TOOLS) as runtime:
        submit, pay = runtime.open(request()).submit, Proposal("pay", {"amount": 1})
        return timed(lambda: all(submit(pay, f"call-{n}").ok for n in range(steps)))


@job("`peas live`", steps=500, rows=5_000, episodes=1_000)
def live(**size):
    return peas("live", TASK, requests(**size), "--tools", TOOLS, says="closed (done)")


@job("`peas journal replay`", steps=500, episodes=1_000)
def replay(**size):
    live(**size)
    return peas("journal", "replay", TASK, says="0 of", codes=(0, 1))


@job("`peas mcp`", steps=200, rows=2_000)
def gateway(steps=1, rows=0):
    Path("request.json").write_text(json.dumps(request(rows=rows)))
    args = ["mcp", TASK, "--tools", TOOLS, "--request", "request.json"]

    async def calls():
        async with Client(StdioServerParameters(command=str(PEAS), args=args)) as client:
            await client.list_tools()
            start = perf_counter()
            for name, args_ in [("fetch", {}), *[("pay", {"amount": 1})] * steps]:
                assert not (await client.call_tool(name, args_)).is_error
            return perf_counter() - start

    return asyncio.run(calls())


@contextmanager
def serving():
    token = output(PEAS, "token", "create", "bench", "--role", "reviewer").strip()
    command = [PEAS, "serve", TASK, "--tools", TOOLS, "--http", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url, headers = server.stderr.readline().split()[1], {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=600) as api:
                api.post("/sign-in", data={"secret": token})
                yield api
        finally:
            server.terminate()


@job("`peas serve`: send requests, until they end", episodes=200)
def api(episodes):
    with serving() as client:
        start = perf_counter()
        for number in range(episodes):
            client.post("/api/episodes", json=request(number)).raise_for_status()
        while client.get(f"/api/episodes/{episodes}").json()["status"] != "closed":
            sleep(0.01)
        return perf_counter() - start


@job("`peas serve`: an episode's page", steps=500, rows=5_000)
def page(**size):
    live(**size)
    with serving() as client:
        return timed(lambda: "Timeline" in client.get("/episodes/1").text)


def in_new_folder(function, **size):
    with TemporaryDirectory() as folder, chdir(folder):
        return function(**size)


def measure(bench):
    for (name, grows), (function, size) in JOBS.items():
        sizes = bench.size(size), 10 * bench.size(size)
        sides = [partial(in_new_folder, function, **{grows: size}) for size in sizes]
        small, large = map(min, bench.interleave(*sides, most=2))
        yield Row(
            f"{name}: {sizes[1]:,} {grows}",
            f"{large:.3f} s",
            f"{small:.3f} s ({sizes[0]:,} {grows})",
            f"{large / small:.1f}x the time",
            goal("Under 15x", large < 15 * small),  # Ten, and room for noise.
        )
