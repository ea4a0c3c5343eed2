"""In tau-usi, one string holds an agent's whole turn: thoughts, calls, results and the reply."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated, get_args, get_origin

from simgap._util.jsontext import Json, as_json_text, parse
from simgap.environment.domain import Domain
from simgap.episode import Call, Message

RESULT_OPENS = "<|tool|>"

# Any tag may be left unclosed, so each part also ends where the next one starts. A thought that never
# ends is left as text: the reply must be in it.
_PART = re.compile(
    r"<\|think\|>(?P<thought>.*?)(?:<\|/think\|>|(?=<function=|<\|tool\|>))"
    r"|<function=(?P<name>[^>\n]*)>(?P<body>.*?)(?:</function>|(?=<function=|<\|tool\|>|<\|think\|>)|\Z)"
    r"|<\|tool\|>(?P<result>.*?)(?:<\|/tool\|>|(?=<function=|<\|think\|>)|\Z)",
    re.DOTALL,
)
_PARAMETER = re.compile(r"<parameter=([^>\n]*)>(.*?)(?:</parameter>|(?=<parameter=)|\Z)", re.DOTALL)
_STRAY = re.compile(r"</?(?:final|commentary|function|parameter)>|<\|/?(?:think|tool)\|>")
# This many newlines between two calls, whatever else is there, mean that the agent gave up the first.
_NEW_GROUP = 4


def agent_turn(text: str, domain: Domain | None, first_id: int, *, has_results: bool) -> Iterator[Message]:
    """Where the conversation records no results at all, every call is taken to have run."""
    said: list[str] = []
    thoughts: list[str] = []
    groups: list[list[Call]] = []
    end = last_call_end = 0

    def message(calls: list[Call]) -> Message:
        words = _STRAY.sub("", "".join(said)).strip()
        built = Message("assistant", words, tuple(calls), reasoning="\n".join(thoughts).strip() or None)
        for gathered in (said, thoughts, groups):
            gathered.clear()
        return built

    for number, part in enumerate(_PART.finditer(text), first_id):
        between, end = text[end : part.start()], part.end()
        said.append(between)
        if part["thought"] is not None:
            thoughts.append(part["thought"])
        elif part["name"] is not None:
            if not groups or text.count("\n", last_call_end, part.start()) >= _NEW_GROUP:
                groups.append([])
            # An unclosed call runs up to the next one.
            last_call_end = part.start() + len(part[0].rstrip())
            groups[-1].append(_call(f"call_{number}", part["name"].strip(), part["body"], domain))
            if not has_results:
                yield (made := message(groups[-1]))
                yield Message("tool", call_id=made.calls[0].id)
        elif groups:
            results = list(_results(groups[-1], part["result"]))
            refused = {result.call_id for result in results if result.is_refusal}
            yield message([Call(c.id, c.name, c.arguments, c.id in refused) for group in groups for c in group])
            yield from results
    if groups:
        # Calls that got no result did not run.
        yield message([call for group in groups for call in group])
    said.append(text[end:])
    if (last := message([])).content or last.reasoning:
        yield last


def _results(calls: list[Call], block: str) -> Iterator[Message]:
    """Results are joined by a blank line, and `think` has an empty one."""
    for parts in (block.split("\n\n"), block.strip().split("\n\n")):
        if len(parts) == len(calls):
            return (Message("tool", part.strip(), call_id=call.id) for call, part in zip(calls, parts, strict=True))
    # Fewer results than calls: repeats of a call were answered once. Any extra text goes to the last call.
    parts = [part.strip() for part in block.split("\n\n") if part.strip()]
    distinct: dict[tuple[str, str], str] = {}
    for call in calls:
        if call.name != "think":
            distinct.setdefault((call.name, call.arguments), call.id)
    texts = "\n\n".join(parts).split("\n\n", len(distinct) - 1) if distinct else []
    answers = dict(zip_longest(distinct.values(), texts, fillvalue=""))
    return (Message("tool", answers.get(c.id, ""), call_id=c.id) for c in calls if c.id in answers or c.name == "think")


def _call(call_id: str, name: str, body: str, domain: Domain | None) -> Call:
    parameters = domain.tools[name].arguments.parameters if domain and name in domain.tools else {}
    hints = {key: parameter.annotation for key, parameter in parameters.items()}
    arguments = {key.strip(): _value(text.strip(), hints.get(key.strip())) for key, text in _PARAMETER.findall(body)}
    return Call(call_id, name, as_json_text(arguments))


def _value(text: str, hint: object) -> Json:
    """Values are raw text, so only the tool's signature tells a zip code from a number."""
    kind = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    if kind in (int, float) or get_origin(kind) is list or (kind is None and text.startswith(("[", "{"))):
        try:
            return parse(text)
        except ValueError:
            pass
    return text
