"""A record system on loopback, which keeps everything in memory. It prints its port.

GET  /records/JOB   the job's record
POST /drafts        {key, job, version, expiresAtMs}: 201, or 412 if a condition fails
POST /settle        {key}: 200 if that draft was written; otherwise 404, and it never will be
GET  /drafts        the drafts that were written
"""

import argparse
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Records:
    def __init__(self, clock_error_ms):
        self.clock_error_ms = clock_error_ms
        now = time.time_ns() // 1_000_000
        dates = {"fresh": now, "stale": now - 120_000, "edited": now, "no-reply": now}
        self.records = {
            job: {"status": "ok", "recordedAtMs": at, "version": 1} for job, at in dates.items()
        }
        self.drafts = {}
        self.void_keys = set()

    def read(self, job):
        if job not in self.records:
            return 404, {"error": "There is no such record."}
        record = self.records[job]
        if job == "edited":  # Somebody always gets in just after the reader.
            self.records[job] = record | {"version": record["version"] + 1}
        return 200, record

    def write(self, key, job, version, expires_at_ms):
        if key in self.void_keys:
            return 412, {"error": "This draft was called off."}
        if job not in self.records or self.records[job]["version"] != version:
            return 412, {"error": "The record has changed."}
        if time.time_ns() // 1_000_000 + self.clock_error_ms > expires_at_ms:
            return 412, {"error": "The record has expired."}
        self.drafts.setdefault(key, []).append(job)
        return (504, {"error": "The reply was lost."}) if job == "no-reply" else (201, {})

    def settle(self, key):
        if key in self.drafts:
            return 200, {}
        self.void_keys.add(key)
        return 404, {"error": "The draft was never written."}


class Handler(BaseHTTPRequestHandler):
    records: Records
    lock = threading.Lock()  # A write and the check of its conditions are one step.

    def do_GET(self):
        with self.lock:
            if self.path == "/drafts":
                answer = 200, [job for jobs in self.records.drafts.values() for job in jobs]
            else:
                answer = self.records.read(self.path.removeprefix("/records/"))
        self.reply(*answer)

    def do_POST(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with self.lock:
                if self.path == "/drafts":
                    fields = [body[name] for name in ("key", "job", "version", "expiresAtMs")]
                    answer = self.records.write(*fields)
                elif self.path == "/settle":
                    answer = self.records.settle(body["key"])
                else:
                    answer = 400, {"error": "There is no such path."}
        except (KeyError, TypeError, ValueError) as error:
            answer = 400, {"error": f"The request cannot be read: {error!r}"}
        self.reply(*answer)

    def reply(self, status, data):
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A record system on loopback.")
    parser.add_argument("--port", type=int, default=0, help="by default, any that is free")
    parser.add_argument("--clock-error-ms", type=int, default=0, help="how far its clock is ahead")
    args = parser.parse_args()
    Handler.records = Records(args.clock_error_ms)
    with ThreadingHTTPServer(("127.0.0.1", args.port), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
