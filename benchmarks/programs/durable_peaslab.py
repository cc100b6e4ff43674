"""`Runtime` with its defaults. A third argument may be `async`."""

import asyncio
import sys

import durable
import durable_tools

from peaslab import load_task
from peaslab.live import Runtime


def request(episode):
    return {"id": durable.new_id(episode), "hasLocation": True, "requestedAction": "prepare-draft"}


async def run_async(count):
    episodes, drafts = iter(range(count)), [None] * count

    async def work():
        for episode in episodes:
            drafts[episode] = len((await runtime.arun(request(episode))).report.drafts)

    await asyncio.gather(*(work() for _ in range(durable.AT_ONCE)))
    return drafts


journal = durable.JOURNAL or durable.PATH
with Runtime(load_task("freshness"), durable_tools, journal) as runtime:
    if sys.argv[3:4] == ["async"]:
        durable.time_batch(lambda count: asyncio.run(run_async(count)))
    else:
        durable.time_batch(durable.in_threads(lambda n: len(runtime.run(request(n)).report.drafts)))
