"""One conversation through each agent framework and provider's client, saved in each way that it offers."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

from conversations import LAMP, SYSTEM
from mock_server import exports, replies


def get_order(number: str) -> str:
    """Look an order up by its number."""
    return LAMP[3][2]


def turns():
    """The customer's turns. The mock is given the agent's as each one is taken."""
    left = list(LAMP)
    while left:
        said = left.pop(0)
        replies.extend(left.pop(0) for _ in range(1 + isinstance(left[0], tuple)))
        yield said


def save(name, messages):
    Path(f"{name}.jsonl").write_text(json.dumps({"messages": messages}) + "\n")


@contextmanager
def spans_to(name):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    trace.set_tracer_provider(provider := TracerProvider())
    with Path(f"{name}.otlp.jsonl").open("w") as file:
        provider.add_span_processor(BatchSpanProcessor(FileSpanExporter(stream=file), schedule_delay_millis=60_000))
        yield
        provider.shutdown()


def strands(url, name):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental" * name.endswith("latest")
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    with spans_to(name):
        model = OpenAIModel(client_args={"base_url": url, "api_key": "none"}, model_id="bot")
        known = {"session.id": "s-lamp"}
        agent = Agent(model, tools=[tool(get_order)], system_prompt=SYSTEM, trace_attributes=known)
        for said in turns():
            agent(said)
    save(f"{name}.messages", agent.messages)


def langchain(url, name):
    from google.protobuf.json_format import MessageToDict
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_core.load import dumpd
    from langchain_core.messages import messages_to_dict
    from langchain_openai import ChatOpenAI
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from opentelemetry.sdk.trace import TracerProvider

    given = {"model": "bot", "base_url": url, "api_key": "none"}
    models = {
        "chat": lambda: ChatOpenAI(**given),
        "responses": lambda: ChatOpenAI(**given, use_responses_api=True),
        "blocks": lambda: ChatOpenAI(**given, use_responses_api=True, output_version="v1"),
        "anthropic": lambda: ChatAnthropic(**given),
    }
    with spans_to(f"{name}.openinference"):
        LangChainInstrumentor().instrument()
        client = Langfuse(public_key="none", secret_key="none", base_url=url, tracer_provider=TracerProvider())
        agent, messages = create_agent(models[name.partition("-")[2]](), [get_order], system_prompt=SYSTEM), []
        known = {"callbacks": [CallbackHandler()], "metadata": {"session_id": "s", "langfuse_session_id": "s"}}
        for said in turns():
            messages = agent.invoke({"messages": [*messages, ("user", said)]}, known)["messages"]
        client.flush()
    sent = (MessageToDict(ExportTraceServiceRequest.FromString(body)) for body in exports)
    Path(f"{name}.langfuse.otlp.jsonl").write_text("".join(json.dumps(one) + "\n" for one in sent))
    save(f"{name}.dicts", messages_to_dict(messages))
    save(f"{name}.dumpd", dumpd(messages))
    save(f"{name}.fields", [message.model_dump(mode="json") for message in messages])


def agents(url, name):
    """With `chained`, the provider keeps the history, and each call sends only what is new."""
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI
    from openinference.instrumentation import using_session
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    model, history = OpenAIResponsesModel("bot", AsyncOpenAI(base_url=url, api_key="none")), []
    agent, last = Agent("shop", instructions=SYSTEM, model=model, tools=[function_tool(get_order)]), None
    with spans_to(name), using_session("s-lamp"):
        OpenAIAgentsInstrumentor().instrument()
        for said in turns():
            if name.endswith("chained"):
                result = Runner.run_sync(agent, said, previous_response_id=last, auto_previous_response_id=True)
                last, history = result.last_response_id, history + result.to_input_list()
            else:
                history = Runner.run_sync(agent, [*history, {"role": "user", "content": said}]).to_input_list()
    save(f"{name}.items", history)


def anthropic(url, name):
    from anthropic import Anthropic

    client, history = Anthropic(base_url=url, api_key="none"), []
    for said in turns():
        history.append({"role": "user", "content": said})
        while replies:
            reply = client.messages.create(model="bot", max_tokens=9, messages=history).model_dump(mode="json")
            history.append(reply)
            if reply["stop_reason"] == "tool_use":
                result = {"type": "tool_result", "tool_use_id": "call_1", "content": get_order("")}
                history.append({"role": "user", "content": [result]})
    save(f"{name}.messages", history)


def gemini(url, name):
    from google.genai import Client

    client = Client(api_key="none", http_options={"base_url": url})
    chat = client.chats.create(model="bot", config={"tools": [get_order], "system_instruction": SYSTEM})
    for said in turns():
        chat.send_message(said)
    for spelling, by_alias in (("python", False), ("rest", True)):
        save(f"{name}.{spelling}", [one.model_dump(mode="json", by_alias=by_alias) for one in chat.get_history()])


WRITERS = {"strands-events": strands, "strands-latest": strands, "agents-whole": agents, "agents-chained": agents}
WRITERS |= {f"langchain-{name}": langchain for name in ("chat", "responses", "blocks", "anthropic")}
WRITERS |= {"anthropic": anthropic, "gemini": gemini}
