import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from till_rig import TASK, ticket

TOOLS = """
from peaslab import Failed

async def lookup(call):
    return {"id": call.args.order, "closed": False}

def pay(call):
    raise OSError(call.args.order)

async def refund(call):
    raise Failed(call.args.order)
"""


@pytest.fixture
def collector(monkeypatch):
    """What was posted to each path."""
    posted = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posted[self.path] = posted.get(self.path, b"") + body  # Protocol buffers add up.
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield posted
        server.shutdown()


@pytest.fixture
def live(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    todos = ["pay 1", "refund 2", "pay 500"]
    rows = [json.dumps(ticket(t, id=f"secret-{t}", order="secret-order")) for t in todos]
    (tmp_path / "in.jsonl").write_text("\n".join(rows))
    return ["live", TASK, "in.jsonl", "--tools", "tools.py", "--json"]


def labels(item):
    return {pair.key.removeprefix("peaslab."): pair.value.string_value for pair in item.attributes}


def test_spans_and_counters_reach_a_collector_with_none_of_the_data(
    peas, live, collector, tmp_path
):
    assert peas(*live, cwd=tmp_path).returncode == 2
    assert not any(b"secret" in body for body in collector.values())

    traces = ExportTraceServiceRequest.FromString(collector["/v1/traces"]).resource_spans
    spans = [span for each in traces for scope in each.scope_spans for span in scope.spans]
    episodes = {
        span.span_id: labels(span)["status"] for span in spans if span.name == "episode till"
    }
    inside = [[s.name for s in spans if s.parent_span_id == id] for id in episodes]
    looked = ["decide lookup", "tool lookup"]
    assert list(episodes.values()) == ["waiting", "escalated", "escalated"]
    assert inside == [
        [*looked, "decide pay", "tool pay"],
        [*looked, "decide refund", "tool refund", "decide give_up"],
        [*looked, "decide pay", "decide give_up"],
    ]

    (sent,) = ExportMetricsServiceRequest.FromString(collector["/v1/metrics"]).resource_metrics
    counts = {
        (metric.name, *(value for _, value in sorted(labels(point).items()))): point.as_int
        for scope in sent.scope_metrics
        for metric in scope.metrics
        for point in metric.sum.data_points
    }
    assert counts["peaslab.episodes", "gave-up", "escalated", "till"] == 2
    assert counts["peaslab.decisions", "pay", "within-cap", "till", "deny"] == 1
    assert {key[1:3]: n for key, n in counts.items() if key[0] == "peaslab.tool.calls"} == {
        ("lookup", "returned"): 3,
        ("pay", "unknown"): 1,
        ("refund", "failed"): 1,
    }


def test_unless_it_is_configured_none_of_it_is_even_imported(live, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "peaslab", *live]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "peaslab.live.telemetry" in done.stderr) == (2, True)
    assert not any(name in done.stderr for name in ("opentelemetry", "psycopg", "temporalio"))
