import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Model(ThreadingHTTPServer):
    """A model server on loopback. `script` is a list of replies, or a function of the request.

    A reply is prose, a list of `(name, arguments)`, an HTTP status, a raw body, or "hang".
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests, self.headers = [], [], []
        self.usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
        self.over = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.name = f"mock@{self.url}"
        self.spec = f"llm:{self.name}"

    def told(self, request=-1):
        """All that the model had been told by then, after its instructions."""
        messages = self.requests[request]["messages"]
        return [json.loads(m["content"]) for m in messages if m["role"] in ("user", "tool")]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append(request)
        model.headers.append(self.headers)
        reply = model.script(request) if callable(model.script) else model.script.pop(0)
        if reply == "hang":
            model.over.wait()
        elif isinstance(reply, int):
            said = f"Trouble with {self.headers['Authorization']}"
            self.send(reply, json.dumps({"error": {"message": said}}).encode())
        elif isinstance(reply, bytes):
            self.send(200, reply)
        else:
            self.send(200, json.dumps(self.completion(reply, request["model"])).encode())

    def completion(self, reply, name):
        message = {"role": "assistant", "content": reply if isinstance(reply, str) else None}
        if isinstance(reply, list):
            message["tool_calls"] = [
                {"id": "same", "type": "function", "function": {"name": tool, "arguments": args}}
                for tool, args in reply
            ]
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": name}
        return head | {"choices": [choice], "usage": self.server.usage}

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def model(monkeypatch):
    monkeypatch.delenv("PEAS_API_KEY", raising=False)
    with Model() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture(scope="session")
def desk(request):
    """The refund desk's folder."""
    return request.config.rootpath / "examples" / "refunds"


@pytest.fixture(scope="session")
def refunds(desk):
    from peaslab import load_task

    return load_task(desk)
