"""An OpenAI-compatible endpoint on loopback that plays the demo shop's tasks perfectly, until told otherwise."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from simgap.demo.judge import rule
from simgap.demo.shop import shop
from simgap.scoring.judge.runner import TO_JUDGE
from simgap.simulation.preflight import TO_AGENT, TO_SIMULATOR

DROP = object()


@dataclass
class Http:
    status: int
    body: str = "failed"
    headers: dict = field(default_factory=dict)
    raw: bool = False


def error(status, **body):
    """A refusal whose body says more than a message."""
    return Http(status, json.dumps({"error": body}), raw=True)


def calls(*made):
    """An assistant message from (name, arguments) pairs."""
    functions = [{"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in made]
    return {"tool_calls": [{"id": f"c{at}", "type": "function", "function": f} for at, f in enumerate(functions)]}


def task_in(request):
    text = " ".join(str(message.get("content")) for message in request["messages"])
    if named := re.search(r"ticket (\d+)", text):
        return shop().errands[int(named[1])].task
    return next((errand.task for errand in shop().errands if errand.task.instruction in text), None)


def case_in(request):
    return json.loads(request["messages"][-1]["content"])


def perfect(request):
    task, messages = task_in(request), request["messages"]
    if "tools" not in request:
        return "###STOP###" if "All done" in messages[-1]["content"] else f"Yes, please do ticket {task.id}."
    made = sum(message["role"] == "tool" for message in messages)
    if made < len(task.actions):
        return calls((task.actions[made].name, task.actions[made].arguments))
    return " ".join(["All done.", *task.outputs])


def is_check(request):
    text = json.dumps(request.get("messages"))
    return any(words in text for words in (TO_AGENT[:25], TO_SIMULATOR, TO_JUDGE["assertion"]))


def passes_check(request):
    if request["model"] == "judge":
        return json.dumps({"verdict": "met", "reason": "It does."})
    asked = "tools" in request and request["messages"][-1]["role"] == "user"
    return calls(("list_all_product_types", {})) if asked else "Hello."


def in_turn(*answers):
    """These answers first, and perfect ones after."""
    left = list(answers)
    return lambda request: left.pop(0) if left else perfect(request)


class Provider:
    def __init__(self):
        self.agent = self.user = perfect
        self.judge = lambda request: rule(case_in(request))
        # The calls that check a model have their own answers, and are kept apart from `requests`.
        self.check, self.checks = passes_check, []
        # Set to answer every request in a provider's own format.
        self.native = None
        # Further fields of each reply.
        self.more = lambda request: {}
        self.latency, self.version, self.peak, self.requests = 0.0, "v1", 0, []
        self._busy, self._lock = 0, threading.Lock()
        provider = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                about = {"key": self.headers["Authorization"], "path": self.path, "headers": dict(self.headers)}
                answer = provider._answer(request | about | {"at": time.monotonic()})
                if answer is DROP:
                    self.close_connection = True
                    return
                body = (answer.body if answer.raw else json.dumps({"error": {"message": answer.body}})).encode()
                self.send_response(answer.status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(body),
                    **answer.headers,
                }.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                pass

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def to_agent(self):
        return [request for request in self.requests if "tools" in request]

    def to_user(self):
        return [request for request in self.requests if "messages" in request and "tools" not in request]

    def to_judge(self):
        return [case_in(request) for request in self.requests if request.get("model") == "judge"]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        with self._lock:
            (self.checks if is_check(request) else self.requests).append(request)
            self._busy += 1
            self.peak = max(self.peak, self._busy)
        time.sleep(self.latency)
        with self._lock:
            self._busy -= 1
        if self.native:
            answer = self.native(request)
            return answer if isinstance(answer, Http) else Http(200, json.dumps(answer), raw=True)
        if "messages" not in request:
            return Http(500 if "broken" in request["path"] else 200)
        role = "judge" if request["model"] == "judge" else "agent" if "tools" in request else "user"
        answer = getattr(self, "check" if is_check(request) else role)(request)
        if answer is DROP or isinstance(answer, Http):
            return answer
        message = {"role": "assistant", "content": None} | ({"content": answer} if isinstance(answer, str) else answer)
        reply = {
            "id": "x",
            "object": "chat.completion",
            "created": 0,
            "model": f"{request['model']}-{self.version}",
            "choices": [{"index": 0, "finish_reason": message.pop("finish_reason", "stop"), "message": message}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }
        return Http(200, json.dumps(reply | self.more(request)), raw=True)
