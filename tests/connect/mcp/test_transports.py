"""Who gets past the HTTP server."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from peaslab.connect.mcp.transports import MAX_BODY_BYTES

PAY = {"name": "pay", "arguments": {"amount": 1}}


def post(url, token, **headers):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PAY})
    headers = {"Content-Type": "application/json", "Accept": "application/json"} | headers
    if token is not None:
        headers["Authorization"] = f"Bearer {token}"
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    try:
        connection.request("POST", "/mcp", body, headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_only_a_valid_agents_token_from_a_known_host_gets_in(host, peas):
    token, other = host.tokens.create("one"), host.tokens.create("two")
    reviewer = host.tokens.create("three", "reviewer")
    url = host.listen(*host.bank, "--allow-host", "desk.example")

    assert [post(url, wrong) for wrong in (None, "", "peas_wrong", token[:-1], "\xe9")] == [401] * 5
    assert post(url, reviewer) == 403
    assert post(url, token, Host="other.example") == 421
    assert post(url, token, Origin="http://other.example") == 403
    assert post(url, token, **{"Content-Length": str(MAX_BODY_BYTES + 1)}) == 413
    assert host.effects() == []

    assert post(url, token) == post(url, token, Host="desk.example") == 200
    assert peas("token", "revoke", "one", cwd=host.folder).returncode == 0
    assert (post(url, token), post(url, other)) == (401, 200)
    host.tokens.journal.database.write(lambda db: db.execute("DROP TABLE tokens"))
    assert post(url, other) == 401
    assert host.effects() == ["pay 1"] * 3


def test_a_port_that_is_taken(host, peas):
    host.tokens.create("one")
    port = urlsplit(host.listen(*host.bank)).port
    done = peas("mcp", *host.bank, "--http", port, cwd=host.folder)
    assert done.returncode == 4
    assert f"cannot listen on 127.0.0.1:{port}" in done.stderr
