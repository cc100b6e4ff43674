"""Makes a journal. Arguments: its place, how many episodes have ended, and how many wait."""

import os
import sys

import durable_tools

from peaslab import load_task
from peaslab.live import Runtime
from peaslab.live.journal import Journal

# Each round copies every episode and its history, up to the number that is wanted.
EPISODES = """
INSERT INTO episodes SELECT number + {have}, task,
'e' || ((number + {have}) * 2654435761 % 4294967296),
owner, version, phase, status, pruned, queued, updated_at, state, crc
FROM episodes WHERE number <= {more}
"""
HISTORY = """
INSERT INTO history SELECT number + (SELECT max(number) FROM history), episode + {have}, at,
entries, crc FROM history WHERE episode BETWEEN 1 AND {more}
"""


def run(ids, tools):
    with Runtime(load_task("freshness"), tools, path) as runtime:
        for id in ids:
            runtime.run({"id": id, "hasLocation": True, "requestedAction": "prepare-draft"})


def no_reply(call):
    raise TimeoutError


path, ended, waiting = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
run(["0", "1"][:ended], durable_tools)
with Journal(path) as journal:
    while (have := journal.database.read("SELECT count(*) FROM episodes", ())[0][0]) < ended:
        for copy in (EPISODES, HISTORY):
            query = copy.format(have=have, more=min(have, ended - have))
            journal.database.write(lambda db, query=query: db.execute(query))
run([f"waits-{n}-0" for n in range(waiting)], {"lookup": durable_tools.lookup, "draft": no_reply})
os.sync()
