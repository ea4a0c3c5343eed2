"""OpenAI's Chat Completions, which many other providers copy."""

from simgap._util.jsontext import Json, Record
from simgap.episode.providers.parts import Attachment, Part, Parts, Text, Thought, ToolUse, first, with_system


def parts(part: Record) -> Parts:
    match part:
        case {"type": "text", "text": str() | None as text} if text or not part.get("content"):
            return [Text(text)]
        case {"type": "text", "text": {"value": str(text)}} | {"type": "refusal", "refusal": str(text)}:
            return [Text(text)]
        case {"type": "image_url" | "input_audio" | "file" | "audio_url" | "video_url"}:
            return [Attachment()]
    return None


def beside_content(message: Record) -> list[Part]:
    """What a message holds in fields of its own, but for `tool_calls`."""
    found: list[Part] = []
    if isinstance(thought := first(message, "reasoning_content", "reasoning"), str):
        found.append(Thought(thought))
    if isinstance(refusal := message.get("refusal"), str):
        found.append(Text(refusal))
    if isinstance(audio := message.get("audio"), dict):
        found.append(Text(audio["transcript"]) if audio.get("transcript") else Attachment())
    if legacy := message.get("function_call"):
        found.append(tool_use(legacy))
    return found


def tool_use(call: Json) -> ToolUse:
    """An item of `tool_calls`. LangChain, Inspect and τ² keep its name and arguments at the top."""
    if not isinstance(call, dict):
        raise ValueError("a tool call is not an object")
    function = first(call, "function", "custom")
    inner = function if isinstance(function, dict) else call
    if not isinstance(name := function if isinstance(function, str) else inner.get("name"), str):
        raise ValueError(f"a tool call has no name. Its keys are: {', '.join(call)[:200]}")
    arguments = first(inner, "arguments", "args", "input", "parameters", "kwargs")
    if arguments is None and (other := [key for key, value in inner.items() if isinstance(value, dict) and value]):
        raise ValueError(f"a tool call has no `arguments`, but has `{other[0][:60]}`. Rename it.")
    return ToolUse(first(call, "id", "call_id", "tool_call_id"), name, arguments, bool(call.get("void")))


def messages(body: Record) -> list[Json] | None:
    match body:
        case {"messages": list(listed)}:
            # Anthropic and Bedrock keep the system prompt beside them.
            return with_system(body.get("system"), listed)
        case {"choices": [{"message": dict(message)}, *_]}:
            # The customer saw only the first.
            return [message | {"role": message.get("role") or "assistant"}]
        # Anthropic's response is one message.
        case {"type": "message", "role": "assistant"}:
            return [body]
        case {"choices": [{"text": str(text)}, *_]}:
            return [{"role": "assistant", "content": text}]
    return None
