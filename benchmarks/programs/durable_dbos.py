"""One workflow, with the lookup and the draft as its steps."""

import durable
import workload
from dbos import DBOS, SetWorkflowID
from sqlalchemy import event
from sqlalchemy.pool import Pool


@DBOS.step()
def lookup(episode):
    return {"ok": True, "at": workload.recorded_at_ms(episode)}


@DBOS.step()
def draft():
    return 1


@DBOS.workflow()
def workflow(episode):
    record = lookup(episode)
    fresh = record["ok"] and 0 <= workload.NOW_MS - record["at"] <= workload.MAX_AGE_MS
    return draft() if fresh else 0


def drafts(episode):
    with SetWorkflowID(durable.new_id(episode)):
        return workflow(episode)


if not durable.JOURNAL:
    durable.use_wal()  # DBOS sets no journal mode of its own.
    event.listen(Pool, "connect", lambda db, _: durable.require_full_sync(db))
DBOS(
    config={
        "name": "benchmark",
        "system_database_url": durable.JOURNAL or f"sqlite:///{durable.PATH}",
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)
DBOS.launch()
try:
    durable.time_batch(durable.in_threads(drafts))
finally:
    DBOS.destroy()
