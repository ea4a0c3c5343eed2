"""Where a team's own logs keep each field, and what they call each side: `--field` and `--role`."""

import re
from ast import literal_eval
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

from simgap._util.files import limits
from simgap._util.jsontext import Json, as_json_text, parse
from simgap._util.plain_text import tidy
from simgap.episode.participants import attribute_name
from simgap.errors import InputError

OF_CONVERSATION = (
    "id", "task_id", "participant_id", "reward", "goal", "benchmark", "agent", "simulator", "trial", "batch", "cohort",
    "synthetic",
)  # fmt: skip
OF_MESSAGE = ("role", "content", "tool_calls", "tool_call_id")
FIELDS = ("messages", *OF_CONVERSATION, *OF_MESSAGE, "order")
# Facts about a chat are fields with a colon in their name: this one, and such as `tag:topic` for `--tag topic=PATH`.
TIME = "time:"
# With an empty path, these are not read, although the log has something of that name.
_OPTIONAL = (*OF_CONVERSATION[1:], "order")

SKIP = "skip"
# In `--role`: every name that is not otherwise known, for a log that calls each customer or agent by their own.
OTHERS = "*"
_USUAL_ROLES = {
    "user": "user customer human client visitor caller contact enduser member guest prompter inbound incoming",
    "assistant": "assistant agent bot chatbot ai model gpt llm operator support admin outbound outgoing",
    "system": "system developer",
    "tool": "tool function observation",
}
_ROLE_OF = {name: role for role, names in _USUAL_ROLES.items() for name in names.split()}
# In ShareGPT's format, a message from one of these is a call, as JSON.
CALLERS = ("function_call", "tool_call")
_ROLE_OF |= {name.replace("_", ""): "assistant" for name in CALLERS}
_LISTED = 30
CONVERT = (
    'Write a line of JSON for each chat: {"id": 1, "messages": [{"role": "user", "content": "…"}, '
    '{"role": "assistant", "content": "…"}]}'
)


@dataclass(frozen=True)
class Layout:
    # Each field's name, and its dotted path or column.
    fields: tuple[tuple[str, str], ...] = ()
    # Each name for a side, in lower case, and the role that it stands for.
    roles: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.fields or self.roles)

    @cached_property
    def paths(self) -> dict[str, str]:
        return dict(self.fields)

    @cached_property
    def dropped(self) -> list[str]:
        return [name for name, path in self.fields if is_fact(name) and not path]

    @cached_property
    def of_conversation(self) -> list[tuple[str, str]]:
        return [(name, path) for name, path in self.fields if is_of_conversation(name)]

    @cached_property
    def named_roles(self) -> dict[str, str]:
        return dict(self.roles)

    @cached_property
    def reads_messages(self) -> bool:
        return bool(self.roles) or not self.paths.keys().isdisjoint(OF_MESSAGE)

    def role_of(self, name: Json) -> str:
        if name is None or not (key := str(name).strip().casefold()):
            raise ValueError("a message has no role. Say where that is with --field role=PATH.")
        if role := self.named_roles.get(key) or _ROLE_OF.get(plain_name(key)) or self.named_roles.get(OTHERS):
            return role
        shown = str(name).strip()[:60]
        raise ValueError(
            f"the role {shown!r} is not known. Add --role '{shown}=user', or =assistant, =tool or =skip. "
            f"'{OTHERS}' stands for all unknown names."
        )

    def check_sides(self, customers: Iterable[Json]) -> None:
        """Beside another name for the customer, `human` or `user` is as likely to be one of the staff."""
        keys = {str(name).strip().casefold() for name in customers}
        for name in ("human", "user") if len(keys) > 1 else ():
            others = [key for key in keys if plain_name(key) not in (name, *self._settled)]
            if name in keys and name not in self.named_roles and others:
                flags = f"--role {name}=assistant, or --role {name}=user"
                raise ValueError(f"has both {min(others)!r} and {name!r}. Add {flags}.")

    @property
    def _settled(self) -> list[str]:
        """With `--role human=user`, the two are known to be one."""
        return ["human"] if "human" in self.named_roles else []


AS_GIVEN = Layout()


def is_role(name: str) -> bool:
    return plain_name(name) in _ROLE_OF


def is_fact(name: str) -> bool:
    return ":" in name


def is_of_conversation(name: str) -> bool:
    return name in OF_CONVERSATION or is_fact(name)


def flag_of(name: str) -> str:
    """The start of the flag that gives this field."""
    return "--" + name.replace(":", " ", 1) if is_fact(name) and name != TIME else f"--field {name.removesuffix(':')}"


def _facts(facts: Iterable[tuple[str, str]]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for kind, given in facts:
        title, equals, path = (part.strip() for part in given.partition("="))
        if not (title and equals) or (name := attribute_name(tidy(title))) in ("all_", "day", ""):
            raise InputError(f"--{kind} {given}: write NAME=PATH, where NAME is your own, and neither all nor day")
        if paths.setdefault(f"{kind}:{name}", path) != path:
            raise InputError(f"--{kind} {name} is given twice")
        if paths.get(f"tag:{name}") and paths.get(f"attribute:{name}"):
            raise InputError(f"{name} is given as both --tag and --attribute. An attribute is about the person.")
    return paths


def layout_of(fields: Iterable[str] = (), roles: Iterable[str] = (), facts: Iterable[tuple[str, str]] = ()) -> Layout:
    """From the flags as they were typed. Each of `facts` is `tag`, `attribute` or `outcome`, and its NAME=PATH."""
    paths = _facts(facts)
    for given in fields:
        name, equals, path = (part.strip() for part in given.partition("="))
        if name not in (*FIELDS, "time") or not equals or not (path or name in (*_OPTIONAL, "time")):
            raise InputError(f"--field {given}: write NAME=PATH, where NAME is one of {', '.join(FIELDS)}, time")
        name = TIME if name == "time" else name
        if paths.setdefault(name, path) != path:
            raise InputError(f"{flag_of(name)} is given twice")
    sides = {}
    for given in roles:
        name, _, role = (part.strip().casefold() for part in given.rpartition("="))
        if not name or role not in (*_USUAL_ROLES, SKIP):
            raise InputError(f"--role {given}: write NAME=ROLE, where ROLE is {', '.join(_USUAL_ROLES)} or {SKIP}")
        sides[name] = role
    return Layout(tuple(paths.items()), tuple(sides.items()))


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Conversation ID`, `conversationId` and `conversation_id` are one name."""
    return re.sub(r"[\W_]", "", tidy(name).casefold())


def decoded(value: Json) -> Json:
    """Tables and traces hold lists and objects as JSON text."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError):
            return parse(value)
        # pandas saves a list or a dict as Python prints it.
        if value.startswith(("[{'", "{'", "[['", "[('")) and len(value) <= limits.MESSAGE_CHARACTERS:
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return parse(as_json_text(literal_eval(value)))
    return value


def at(value: Json, path: str) -> Json:
    """None where the path leads nowhere."""
    found, rest = _follow(value, path)
    return None if rest else found


def leads_somewhere(value: Json, path: str) -> bool:
    return not _follow(value, path)[1]


def wrong_path(name: str, path: str, values: Iterable[Json], within: str = "record") -> str:
    """Says how far the path led, and which keys are there."""
    ends = [_follow(value, path) for value in values]
    rest = min((rest for _, rest in ends), key=len, default=path)
    there = [decoded(found) for found, left in ends if left == rest]
    where = f"Under {path.removesuffix(rest).removesuffix('.')}" if rest != path else "At the top"
    if keys := list(dict.fromkeys(key for one in there if isinstance(one, Mapping) for key in one)):
        found = f"the keys are: {listed(keys)}"
    elif any(isinstance(one, list) for one in there):
        found = "is a list, whose items are numbered from 0"
    else:
        found = "there are no keys"
    return f"{flag_of(name)}={path}: no {within} has that. {where} {found}."


def wrong_kind(name: str, path: str, value: Json, wanted: str) -> str:
    """The path leads somewhere, but stops short of the field or at another one."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        return f"{path} starts as a list, but is not JSON. It may be cut off, as a spreadsheet cuts a long cell."
    way_out = f"Say where it is with {flag_of(name)}=PATH."
    if isinstance(value, Mapping):
        found = f"an object with the keys: {listed(list(value))}"
    else:
        found = "a list, whose items are numbered from 0" if isinstance(value, list) else type(value).__name__
        found = {"str": "text", "int": "a number", "float": "a number", "bool": "true or false"}.get(found, found)
    return f"{flag_of(name).partition(' ')[2]} should be {wanted}, but {path} holds {found}. {way_out}"


def list_paths(value: Json, depth: int = 4) -> Iterator[str]:
    """The paths to lists of objects or of pairs, one of which may be the messages."""
    for key, inner in value.items() if isinstance(value, Mapping) and depth else ():
        if isinstance(inner := decoded(inner), list) and inner and isinstance(inner[0], Mapping | list):
            yield key
        yield from (f"{key}.{path}" for path in list_paths(inner, depth - 1))


def listed(keys: list[str]) -> str:
    return ", ".join(str(key)[:80] for key in keys[:_LISTED]) + (", …" if len(keys) > _LISTED else "")


def _follow(value: Json, path: str) -> tuple[Json, str]:
    """The last value reached, and what is left of the path. A key may itself hold dots, as a span's attributes do."""
    while path:
        inner = decoded(value)
        if isinstance(inner, Mapping):
            key = path
            while key not in inner and "." in key:
                key = key.rpartition(".")[0]
            if key not in inner:
                break
            value, path = inner[key], path[len(key) + 1 :]
        elif isinstance(inner, list) and (step := re.match(r"(-?\d{1,9})(?:\.|$)", path)):
            if not -len(inner) <= int(step[1]) < len(inner):
                break
            value, path = inner[int(step[1])], path[step.end() :]
        else:
            break
    return value, path
