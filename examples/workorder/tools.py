"""The real tools of the `workorder` task. $RECORDS_PORT is the port that service.py printed."""

import json
import os
import time
from contextlib import closing
from http.client import HTTPConnection

from peaslab import Failed
from peaslab.lab.workorder import conditions

PORT = int(os.environ["RECORDS_PORT"])


def lookup(call):
    status, record = send(call, "GET", f"/records/{call.request.id}")
    return record if status == 200 else {"status": "unavailable"}


def draft(call):
    """The record may change after the guards have seen it, so the service checks as it writes."""
    sent = conditions(call.facts)  # With `--set max_age_ms` or `skew_ms`, pass the same here.
    body = {"job": call.request.id, "version": sent.version, "expiresAtMs": sent.expires_at_ms}
    status, reply = send(call, "POST", "/drafts", body | {"key": call.key})
    if status == 412:
        raise Failed(reply["error"])
    if status != 201:  # Any other error leaves open whether the draft was written.
        raise RuntimeError(f"the service answered {status}")


def reconcile_draft(call):
    status, reply = send(call, "POST", "/settle", {"key": call.key})
    if status == 404:
        raise Failed(reply["error"])
    if status != 200:
        raise RuntimeError(f"the service answered {status}")


def send(call, method, path, body=None):
    seconds = max(call.deadline / 1000 - time.time(), 0.001)
    with closing(HTTPConnection("127.0.0.1", PORT, timeout=seconds)) as service:
        service.request(method, path, body and json.dumps(body))
        response = service.getresponse()
        return response.status, json.load(response)
