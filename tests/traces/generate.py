"""Write the samples in this folder with the real libraries, against a model and a Langfuse on loopback.

In an environment of its own, with inspect-ai, langfuse, openai, openinference-instrumentation-openai,
opentelemetry-instrumentation-openai-v2 and opentelemetry-exporter-otlp-json-file
(and opentelemetry-util-genai 0.4b0, without which the instrumentation's 2.4b0 does not import). `frameworks.py` needs
anthropic, google-genai, langchain with its openai and anthropic packages, openai-agents, strands-agents, and
OpenInference's instrumentation of LangChain and of the Agents SDK:

    python tests/traces/generate.py [NAME]
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import chdir, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from http.server import HTTPServer
from itertools import zip_longest
from pathlib import Path

import frameworks
from conversations import HOURS, LAMP, PLAYED, SHADE, SYSTEM
from mock_server import Server, exports, pages, replies

HERE = Path(__file__).resolve().parent


def play(client, traced):
    """A trace a turn, with the conversations' turns interleaved."""

    def ask(messages, reply):
        replies.append(reply)
        return client.chat.completions.create(model="bot", messages=messages).choices[0].message

    def turns(script, session, customer):
        history, left = [], list(script)
        while left:
            with traced(session, customer):
                history.append({"role": "user", "content": left.pop(0)})
                if script is LAMP and len(history) == 3:
                    # A call that is no part of the conversation, and one that fails and is tried again.
                    ask([{"role": "user", "content": f"Is this rude? {history[-1]['content']}"}], "no")
                    with suppress(Exception):
                        ask([{"role": "system", "content": SYSTEM}, *history], None)
                while history[-1]["role"] != "assistant":
                    shown = history[-2:] if script is SHADE else history
                    message = ask([{"role": "system", "content": SYSTEM}, *shown], reply := left.pop(0))
                    history.append(message.model_dump(exclude_none=True))
                    if isinstance(reply, tuple):
                        history.append({"role": "tool", "tool_call_id": "call_1", "content": reply[2]})
            yield

    list(zip_longest(*(turns(*one) for one in PLAYED)))


def otel(url, name):
    from openai import OpenAI
    from opentelemetry.exporter.otlp.json.file._log_exporter import FileLogExporter
    from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
    from opentelemetry.sdk._logs import LoggerProvider, export
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SimpleSpanProcessor

    content = {"otel-spans": "span_only", "otel-details": "event_only", "otel-events": "true"}.get(name, "")
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = content
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental" * content.endswith("only")
    spans, logs = TracerProvider(), LoggerProvider()
    with Path(f"{name}.otlp.jsonl").open("w") as otlp, Path(f"{name}.console.txt").open("w") as console:
        spans.add_span_processor(BatchSpanProcessor(FileSpanExporter(stream=otlp), schedule_delay_millis=60_000))
        spans.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=console)))
        logs.add_log_record_processor(export.SimpleLogRecordProcessor(FileLogExporter(stream=otlp)))
        logs.add_log_record_processor(export.SimpleLogRecordProcessor(export.ConsoleLogRecordExporter(out=console)))
        if content:
            from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
        else:
            from openinference.instrumentation.openai import OpenAIInstrumentor
        OpenAIInstrumentor().instrument(tracer_provider=spans, logger_provider=logs)

        def traced(session, customer):
            known = {"gen_ai.conversation.id" if content else "session.id": session, "user.id": customer}
            return spans.get_tracer("shop").start_as_current_span("turn", attributes=known if session else {})

        play(OpenAI(base_url=url, api_key="none", max_retries=0), traced)
        spans.shutdown()
        logs.shutdown()


def langfuse(url, _):
    from google.protobuf.json_format import MessageToDict
    from langfuse import Langfuse, propagate_attributes
    from langfuse.openai import OpenAI
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    client = Langfuse(public_key="none", secret_key="none", base_url=url)

    @contextmanager
    def traced(session, customer):
        known = propagate_attributes(session_id=session, user_id=customer) if session else nullcontext()
        with client.start_as_current_observation(name="turn"), known:
            yield

    play(OpenAI(base_url=url, api_key="none", max_retries=0), traced)
    client.flush()
    sent = [ExportTraceServiceRequest.FromString(body) for body in exports]
    Path("langfuse.otlp.jsonl").write_text("".join(json.dumps(MessageToDict(one)) + "\n" for one in sent))

    # Langfuse's server makes observations of the spans. That step is ours here; its client checks and writes them.
    def observation(span):
        known = {one.key.removeprefix("langfuse.observation."): one.value.string_value for one in span.attributes}
        return {name: known.get(name) for name in ("input", "output", "level")} | {
            "id": span.span_id.hex(),
            "traceId": span.trace_id.hex(),
            "projectId": "shop",
            "startTime": datetime.fromtimestamp(span.start_time_unix_nano / 1e9, UTC).isoformat(),
            "type": known["type"].upper(),
            "model": known.get("model.name"),
            "sessionId": known.get("session.id"),
            "userId": known.get("user.id"),
        }

    spans = [
        span for one in sent for group in one.resource_spans for scope in group.scope_spans for span in scope.spans
    ]
    pages.append({"data": list(map(observation, reversed(spans))), "meta": {}})
    page = client.api.observations.get_many()
    Path("langfuse.page.json").write_text(page.json())
    Path("langfuse.observations.jsonl").write_text("".join(one.model_dump_json() + "\n" for one in page.data))
    client.shutdown()


def inspect(url, _):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageUser
    from inspect_ai.scorer import includes
    from inspect_ai.solver import solver, system_message, use_tools
    from inspect_ai.tool import ToolDef

    async def get_order(number: str) -> str:
        return LAMP[3][2]

    @solver
    def customer():
        async def solve(state, generate):
            left = list({"lamp": LAMP, "hours": HOURS, "shade": SHADE}[state.sample_id][1:])
            while left:
                replies.extend(left.pop(0) for _ in range(1 + isinstance(left[0], tuple)))
                state = await generate(state)
                state.messages += [ChatMessageUser(content=left.pop(0))] if left else []
            return state

        return solve

    os.environ |= {"SHOP_BASE_URL": url, "SHOP_API_KEY": "none", "XDG_DATA_HOME": str(Path("data").resolve())}
    targets = (("lamp", LAMP, "on its way"), ("hours", HOURS, "At eight"), ("shade", SHADE, "We have"))
    tools = use_tools(ToolDef(get_order, description="Look it up.", parameters={"number": "The order's."}))
    for kind in ("json", "eval"):
        samples = [Sample(script[0], id=name, target=target) for name, script, target in targets]
        task = Task(samples, solver=[system_message(SYSTEM), tools, customer()], scorer=includes(), name="lamps")
        (log,) = eval(task, model="openai-api/shop/bot", log_format=kind, max_samples=1, display="none")
        assert log.status == "success", log.error
        Path(log.location).rename(f"inspect.{kind}")


WRITERS = dict.fromkeys(("otel-spans", "otel-details", "otel-events", "openinference"), otel)
WRITERS |= {"langfuse": langfuse, "inspect": inspect} | frameworks.WRITERS


def write(name):
    server = HTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        WRITERS[name](f"http://127.0.0.1:{server.server_port}", name)
        for path in Path().glob(f"{name}.*"):
            if path.suffix == ".eval":
                (HERE / path.name).write_bytes(path.read_bytes())
            else:
                # A stack trace names the folders of whoever ran this.
                text = path.read_text().replace(sys.prefix, "venv").replace(str(HERE), ".")
                (HERE / ("by_frameworks" * (name in frameworks.WRITERS)) / f"{path.name}.gz").write_bytes(
                    gzip.compress(text.encode(), mtime=0)
                )


if __name__ == "__main__":
    if sys.argv[1:]:
        write(sys.argv[1])
    else:
        # Each library patches the OpenAI client, so each gets a process.
        for name in WRITERS:
            subprocess.run([sys.executable, __file__, name], check=True)
