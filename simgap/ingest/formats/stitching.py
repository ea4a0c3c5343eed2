"""From a model's calls, each of which repeats some of the history, to conversations with each turn once.

A call continues the earlier call whose reply it was sent, or whose tool call it answers. That makes trees: a retry, or
a check that was shown the history, is a branch. A tree's conversation is its longest path, and a session's is its trees
in order.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from simgap.episode import Message

Messages = tuple[Message, ...]

# Earlier calls with the same reply to look at, where nothing but the text can link two calls.
_CANDIDATES = 50
# A shorter message may be within another by chance.
_TELLING = 12


class ModelCall(NamedTuple):
    trace: str
    span: str
    start: float
    session: str | None
    person: str | None
    system: Messages
    history: Messages
    # Empty if the call failed.
    reply: Messages
    # Where the provider keeps the history, a call names the response that it continues.
    response_id: str | None = None
    previous_id: str | None = None
    # Its trace says that the customer saw this reply, and what they typed.
    is_shown: bool = False
    typed: Messages = ()


class Conversation(NamedTuple):
    messages: Messages
    calls: list[ModelCall]


@dataclass(eq=False)
class _Node:
    call: ModelCall
    parent: "_Node | None"
    # False where the history has other words in place of the parent's reply: those that the customer saw.
    keeps_reply: bool
    new: Messages
    # Calls on the path to here in which the customer said something new.
    turns: int
    depth: int
    root: "_Node | None"
    is_continued: bool = False


class _Link(NamedTuple):
    node: _Node
    keeps_reply: bool


def conversations(calls: Iterable[ModelCall]) -> list[Conversation]:
    """Calls that are in none of them were retries, or work on the side such as a guardrail."""
    index, trees = _Index(), defaultdict[_Node, list[_Node]](list)
    for call in sorted(calls, key=lambda call: (call.start, len(call.history))):
        node = index.add(call)
        trees[node.root or node].append(node)
    sessions = defaultdict[Hashable, list[list[_Node]]](list)
    for path in _without_side_work(list(map(_longest_path, trees.values()))):
        call = path[0].call
        # Without a session, calls that carry no history belong together only if one trace holds them.
        sessions[("session", call.session) if call.session else call.trace if path[-1].turns < 2 else path[0]].append(
            path
        )
    return list(map(_joined, sessions.values()))


class _Index:
    """Finds the call that another continues: in its session or trace, or else among those of no session."""

    def __init__(self) -> None:
        self._near: dict[Hashable, _Link] = {}
        self._waiting = defaultdict[Hashable, list[_Link]](list)
        self._asked: dict[Hashable, tuple[_Link, int]] = {}

    def add(self, call: ModelCall) -> _Node:
        scope, history = call.session or call.trace, call.history
        marks = list(_marks(history + call.reply))
        asked = marks[len(history) - 1]
        link, at = self._parent(call, scope, marks)
        parent, new = link.node if link else None, history[at:]
        turns = (parent.turns if parent else 0) + any(message.role == "user" for message in new)
        depth, root = (parent.depth + 1, parent.root or parent) if parent else (0, None)
        node = _Node(call, parent, bool(link and link.keeps_reply), new, turns, depth, root)
        if link:
            link.node.is_continued = True
        if link and at:
            self._near[scope, marks[at - 1]] = link
            self._asked[call.person, asked] = link, at
        ends: list[tuple[Hashable, bool]] = [(asked, False)]
        ends += [(marks[-1], True), (_key(call.reply[-1]), True)] if call.reply else []
        ends += [(("result of", one.id), True) for message in call.reply[-1:] for one in message.calls]
        if call.response_id:
            self._near["response", call.response_id] = _Link(node, True)
        if call.reply and call.reply[-1].calls:
            self._near[scope, ("result of", None)] = _Link(node, True)
        for mark, keeps_reply in ends:
            self._near[scope, mark] = _Link(node, keeps_reply)
            if not call.session:
                self._waiting[call.person, mark].append(_Link(node, keeps_reply))
        return node

    def _parent(self, call: ModelCall, scope: str, marks: list[int]) -> tuple[_Link | None, int]:
        """Also how much of the history the parent accounts for. The more, the better."""
        history = call.history
        for at in range(len(history) - 1, 0, -1):
            last, is_reply = history[at - 1], history[at - 1].role == "assistant"
            # A history that starts with the agent's words may be a window, and is then like an earlier one by chance.
            link = self._near.get((scope, _key(last))) if is_reply and history[0].role != "user" else None
            link = link or self._near.get((scope, marks[at - 1]))
            link = link or (self._near.get((scope, _key(last))) if is_reply else None)
            if not (link or call.session):
                link = self._unclaimed(call, marks[at - 1]) or (self._by_window(call, at) if is_reply else None)
                if not link and is_reply and (again := self._asked.get((call.person, marks[len(history) - 1]))):
                    return again
            if link and (link.keeps_reply or history[at].role == "assistant" or not link.node.call.reply):
                return link, at
        return self._by_id(call, scope), 0

    def _by_id(self, call: ModelCall, scope: str) -> _Link | None:
        """For a call that was sent only what is new."""
        if (link := self._near.get(("response", call.previous_id))) or call.history[0].role != "tool":
            return link
        mark = "result of", call.history[0].call_id
        return self._near.get((scope, mark)) or self._unclaimed(call, mark)

    def _unclaimed(self, call: ModelCall, mark: Hashable) -> _Link | None:
        """Two customers may begin alike, so each call is continued once."""
        waiting = self._waiting.get((call.person, mark), [])
        while waiting and waiting[-1].node.is_continued:
            waiting.pop()
        return waiting[-1] if waiting else None

    def _by_window(self, call: ModelCall, at: int) -> _Link | None:
        """But for its start, or for what was added to its turns, the history is how an earlier call ended."""
        shown = list(filter(_is_spoken, call.history[:at]))
        for link in reversed(self._waiting.get((call.person, _key(call.history[at - 1])), [])[-_CANDIDATES:]):
            if link.node.is_continued:
                continue
            earlier = list(filter(_is_spoken, link.node.call.history + link.node.call.reply))
            pairs = zip(reversed(shown), reversed(earlier), strict=False)
            if call.person or (len(earlier) >= len(shown) and all(_is_within(*pair) for pair in pairs)):
                return link
        return None


def _is_within(later: Message, earlier: Message) -> bool:
    """Programs add documents to the latest turn, and keep only the customer's words in the history."""
    return later.role == earlier.role and later.content.strip() in earlier.content


def _key(message: Message) -> Hashable:
    # A call's arguments are spaced one way in a reply, and another when they are sent back.
    return message.role, message.content.strip(), tuple((call.id, call.name) for call in message.calls)


def _is_spoken(message: Message) -> bool:
    return message.role != "tool" and not message.calls


def _marks(messages: Messages) -> Iterator[int]:
    """For each message, a hash of it and all that was spoken before. Programs drop old tool calls from the history."""
    spoken = latest = 0
    for message in messages:
        latest = hash((spoken if _is_spoken(message) else latest, _key(message)))
        spoken = latest if _is_spoken(message) else spoken
        yield latest


def _longest_path(nodes: list[_Node]) -> list[_Node]:
    def merit(node: _Node) -> tuple[object, ...]:
        is_same_agent = not node.parent or node.parent.call.system == node.call.system
        return node.turns, node.call.is_shown, is_same_agent, bool(node.call.reply), node.call.start

    parents = {node.parent for node in nodes}
    path = [max((node for node in nodes if node not in parents), key=merit)]
    while parent := path[-1].parent:
        path.append(parent)
    return path[::-1]


def _without_side_work(paths: list[list[_Node]]) -> list[list[_Node]]:
    """A tree of one turn beside a better one is side work, unless it is the same agent answering something else."""

    def asked(path: list[_Node]) -> str:
        return next((message.content for message in path[0].call.history[::-1] if message.role == "user"), "")

    def merit(path: list[_Node]) -> tuple[object, ...]:
        call = path[-1].call
        # A guardrail's prompt quotes the customer, and so is longer than what they said.
        return (
            path[-1].turns,
            call.is_shown,
            bool(call.reply),
            bool(call.system),
            -len(asked(path)),
            path[-1].depth,
            call.start,
        )

    def system(path: list[_Node]) -> Messages:
        return path[0].call.system

    best: dict[Hashable, list[_Node]] = {}
    questions, kept = set[tuple[Hashable, str]](), set[_Node]()
    for path in sorted(paths, key=merit, reverse=True):
        first = path[0].call
        beside = best.get(scope := (first.trace, first.session))
        in_session = best.get(("session", first.session))
        if path[-1].turns < 2 and beside:
            if not system(path) or system(path) != system(beside) or (scope, asked(path)) in questions:
                continue
        elif path[-1].turns < 2 and in_session and not path[-1].call.is_shown:
            is_retried = not path[-1].call.reply and asked(path) == asked(in_session)
            # As a prompt for the chat's title does.
            is_quoting = len(asked(in_session)) >= _TELLING and asked(in_session) in asked(path)
            if is_retried or (system(path) != system(in_session) and (in_session[-1].turns > 1 or is_quoting)):
                continue
        kept.add(path[0])
        questions.add((scope, asked(path)))
        for node in path:
            best.setdefault((node.call.trace, node.call.session), path)
        if first.session:
            best.setdefault(("session", first.session), path)
    return [path for path in paths if path[0] in kept]


def _take_own_words(messages: list[Message], history: Messages) -> None:
    """Put the customer's last turn as a later call's history has it."""
    ours, theirs = (
        next((at for at in reversed(range(len(one))) if one[at].role == "user"), None) for one in (messages, history)
    )
    if ours is not None and theirs is not None and _is_within(history[theirs], messages[ours]):
        messages[ours] = history[theirs]


def _joined(paths: list[list[_Node]]) -> Conversation:
    messages: list[Message] = []
    for path in paths:
        opening, known = path[0].new, set(map(_key, messages))
        replies = [at for at, message in enumerate(opening) if message.role == "assistant"]
        if replies and any(_key(message) in known for message in opening[: replies[-1] + 1]):
            # Its history overlaps the conversation so far, though not so as to link them.
            opening = opening[replies[-1] + 1 :]
        for node, following in zip(path, [*path[1:], None], strict=True):
            _take_own_words(messages, node.call.history[: -len(node.new)])
            messages += node.new if node.parent else opening
            _take_own_words(messages, node.call.typed)
            messages += node.call.reply if following is None or following.keeps_reply else ()
    calls = [node.call for path in paths for node in path]
    return Conversation((*calls[0].system, *messages), calls)
