"""A model that gives scripted replies in each provider's shape, and a Langfuse that keeps what it is sent."""

import gzip
import json
from http.server import BaseHTTPRequestHandler
from itertools import count

replies, exports, pages = [], [], []
_ids = count(1)


def _chat(text, call):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return {"id": f"c{next(_ids)}", "object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}


def _responses(text, call):
    number, said = next(_ids), [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "role": "assistant", "content": said}
    if call:
        item = {"type": "function_call", "call_id": "call_1", "name": call[0], "arguments": json.dumps(call[1])}
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [{"type": "summary_text", "text": "Hm."}]}
    output = [thought, item | {"id": f"item_{number}", "status": "completed"}]
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "completed"}
    return {"id": f"resp_{number}", "object": "response", "created_at": 0, "output": output} | settings


def _anthropic(text, call):
    block = {"type": "tool_use", "id": "call_1", "name": call[0], "input": call[1]} if call else None
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, block or {"type": "text", "text": text}]
    ending = {"stop_reason": "tool_use" if call else "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}
    return {"id": f"m{next(_ids)}", "type": "message", "role": "assistant", "content": content} | ending


def _gemini(text, call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": text}
    content = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, part]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


_SHAPES = {"/completions": _chat, "/responses": _responses, "/messages": _anthropic, ":generateContent": _gemini}


class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "/otel/" in self.path:
            exports.append(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
            return self.answer(200, {})
        if (reply := replies.pop(0)) is None:
            return self.answer(500, {"error": {"message": "try again"}})
        shape = next(made for ending, made in _SHAPES.items() if ending in self.path)
        made = shape(*((None, reply) if isinstance(reply, tuple) else (reply, None))) | {"model": "bot"}
        if previous := json.loads(body).get("previous_response_id"):
            made["previous_response_id"] = previous
        if not json.loads(body).get("stream"):
            return self.answer(200, made)
        made["choices"][0]["delta"] = made["choices"][0].pop("message")
        return self.answer(200, f"data: {json.dumps(made)}\n\ndata: [DONE]\n\n")

    def do_GET(self):
        self.answer(200, pages[0])

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if isinstance(body, str) else "application/json")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass
