"""Tell which pack a file's episodes were played on, from what they show of it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from simgap._util.jsontext import as_json_text
from simgap.environment.domain import built_in_domains
from simgap.environment.domains import common
from simgap.environment.pack import Pack
from simgap.environment.verdict import same_result
from simgap.episode import Episode, Task, exchanges
from simgap.errors import InputError
from simgap.ingest.formats.recorded import Format

Packs = Mapping[str, Pack]

OR_TRUST = "To keep the recorded rewards unchecked, give --trust-reward (and a --benchmark name of your own)."
# Episodes with a task or a call that settle it, and others to keep in case there are none.
ENOUGH, OTHERS = 20, 100

_COMMON_TOOLS = {tool.name for tool in common.TOOLS}
_DOMAIN_TOOLS = {name for domain in built_in_domains() for name in domain.tools} - _COMMON_TOOLS
# A result this short is an id, and not a record that lists many.
_SHORT_RESULT = 100


def with_evidence(sample: list[Episode], rest: Iterable[Episode]) -> list[Episode]:
    """The sample, and later episodes if it shows too little, as when a run began in an outage."""
    telling, others = list(filter(_is_telling, sample)), [one for one in sample if not _is_telling(one)]
    spoken: list[Episode] = []
    for episode in rest if len(telling) < ENOUGH else ():
        if _is_telling(episode):
            telling.append(episode)
        elif episode.messages and len(spoken) < OTHERS:
            spoken.append(episode)
        if len(telling) == ENOUGH:
            break
    return [*telling, *spoken, *others]


def _is_telling(episode: Episode) -> bool:
    return episode.task is not None or any(message.calls for message in episode.messages)


class PackSigns:
    """What some episodes show. Each public method counts the signs of one kind that they were played on a pack."""

    def __init__(self, episodes: list[Episode]) -> None:
        self.episodes = episodes

    @cached_property
    def _tools(self) -> list[str]:
        made = [call.name for episode in self.episodes for message in episode.messages for call in message.calls]
        return made + [action.name for episode in self.episodes if episode.task for action in episode.task.actions]

    @cached_property
    def ids(self) -> list[set[str]]:
        """By episode: the words that look like a record's id."""
        return [_ids_in(_texts_of(episode)) for episode in self.episodes]

    def rules_out(self, pack: Pack) -> bool:
        # Only a real tool of another domain counts against a pack: agents also invent tools.
        tools = [name in pack.domain.tools for name in self._tools if name in _DOMAIN_TOOLS]
        ours = pack.tables.get(pack.domain.facts.customer_table or "", {})
        customers = [e.task.user_id in ours for e in self.episodes if ours and e.task and e.task.user_id]
        return any(len(known) > 2 * sum(known) for known in (tools, customers))

    def instructions(self, pack: Pack) -> int:
        ours = {task.instruction for task in pack.tasks.values()}
        return sum(bool(e.task and e.task.instruction in ours) for e in self.episodes)

    def tools(self, pack: Pack) -> int:
        return sum(name in pack.domain.tools and name not in _COMMON_TOOLS for name in self._tools)

    def records(self, pack: Pack) -> int:
        tables = [table for table in pack.tables.values() if isinstance(table, dict)]
        return sum(any(id_ in table or f"#{id_}" in table for table in tables) for ids in self.ids for id_ in ids)

    def policy(self, pack: Pack) -> int:
        prompts = (m.content for episode in self.episodes for m in episode.messages[:1] if m.role == "system")
        return sum(bool(pack.policy.strip()) and pack.policy.strip() in prompt for prompt in prompts)

    def same_tasks(self, pack: Pack) -> int:
        """Episodes with the instruction of the pack's task of their id, or about the records that it names."""
        tasks = (
            (episode, ids, pack.tasks.get(episode.task_id))
            for episode, ids in zip(self.episodes, self.ids, strict=True)
        )
        return sum(
            bool((episode.task and episode.task.instruction == task.instruction) or ids & _ids_in(_texts_of_task(task)))
            for episode, ids, task in tasks
            if task
        )

    def results(self, pack: Pack) -> int:
        """Calls that the pack answers as the file has it. Each version of a domain words its results in its own way."""
        # A team's own look-ups are never run for a recorded episode.
        episodes, alike = [] if pack.has_code else self.episodes[:ENOUGH], 0
        for episode in episodes:
            db = pack.database()
            for _, call, at in exchanges(episode.messages):
                if at is not None and not episode.partial and call.name not in _COMMON_TOOLS:
                    result = pack.domain.run(db, call.name, call.parsed_arguments())
                    # Any pack refuses the calls of another.
                    alike += not result.failed and same_result(result, episode.messages[at])
        return alike

    def errors(self, pack: Pack) -> int:
        """A harness's error may name its domain, as `MockRetailDomainEnv` does."""
        return sum(pack.manifest.domain.lower() in (episode.detail or "").lower() for episode in self.episodes)

    def task_ids(self, pack: Pack) -> int:
        return sum(episode.task_id in pack.tasks for episode in self.episodes)


def chosen_pack(evidence: PackSigns, file_format: Format, named: str | None, packs: Packs) -> str:
    """The named pack unless the episodes contradict it, or else the one pack that they show."""
    if named and (named not in packs or not evidence.rules_out(packs[named])):
        return named
    own_name = (
        "For chats without a task or a reward, give --benchmark a name of your own. "
        if file_format.may_be_ungraded
        else ""
    )
    if not packs:
        raise InputError(
            f"this workspace has no benchmark for it. Add one with `simgap benchmark add`. {own_name}{OR_TRUST}"
        )
    possible = {name: pack for name, pack in packs.items() if not evidence.rules_out(pack)}
    best, is_shown = _best(evidence, file_format, possible)
    if named or not best:
        way_out = f"They fit {' or '.join(best)}." if best else f"Add theirs with `simgap benchmark add`. {OR_TRUST}"
        raise InputError(f"its tools or customers are not those of {named or ' or '.join(packs)}. {way_out}")
    # Talk that names no record suits the only pack there is. A file of errors could be of any.
    is_plain_talk = any(episode.messages for episode in evidence.episodes) and not any(evidence.ids)
    if not is_shown and not (len(packs) == 1 and is_plain_talk):
        here = " and ".join(packs)
        raise InputError(f"nothing in it shows its benchmark. Say which with --benchmark. This workspace has {here}.")
    if len(best) > 1:
        raise InputError(f"it could be {' or '.join(best)}. Say which with --benchmark.")
    return next(iter(best))


def stand_in(evidence: PackSigns, stated: str, packs: Packs) -> str | None:
    """For a benchmark such as `tau1-retail` that the workspace lacks: its one pack of the same tasks, if any."""
    spoken = sum(bool(episode.messages) for episode in evidence.episodes)
    alike = [
        name
        for name, pack in packs.items()
        if _upstream_name(pack) == stated and not evidence.rules_out(pack) and 2 * evidence.same_tasks(pack) > spoken
    ]
    return alike[0] if len(alike) == 1 else None


def _best(evidence: PackSigns, file_format: Format, packs: Packs) -> tuple[Packs, bool]:
    """The packs that are left when each kind of sign has had its say, and whether there was any sign."""
    # Two versions of a domain differ by a few tools and tasks, which an agent's slips can outweigh. So for those
    # signs a pack need only come near the best count.
    signs = (
        (evidence.instructions, 1), (evidence.tools, 0.5), (evidence.records, 1),
        (evidence.policy, 1), (evidence.same_tasks, 0.5), (evidence.results, 0.75), (evidence.errors, 1),
    )  # fmt: skip
    is_shown = False
    for sign, share in signs:
        packs, most = _leading(packs, sign, share)
        if (is_shown := is_shown or most > 0) and len(packs) == 1:
            break
    if not is_shown:
        return packs, False
    if likely := file_format.likely_rules:
        packs, _ = _leading(packs, lambda pack: sum(likely(e) == pack.manifest.rules for e in evidence.episodes), 0.5)
    packs, _ = _leading(packs, evidence.task_ids, 1)
    if not any(episode.messages for episode in evidence.episodes):
        # Nothing will be graded, so a domain's variants are alike for it.
        packs, _ = _leading(packs, lambda pack: pack.name == _upstream_name(pack), 1)
    return packs, True


def _leading(packs: Packs, sign: Callable[[Pack], int], share: float) -> tuple[Packs, int]:
    counts = {name: sign(pack) for name, pack in packs.items()}
    most = max(counts.values(), default=0)
    return {name: pack for name, pack in packs.items() if counts[name] >= share * most}, most


def _upstream_name(pack: Pack) -> str:
    return f"{pack.manifest.rules}-{pack.manifest.domain}"


def _texts_of(episode: Episode) -> Iterator[str]:
    for message in episode.messages:
        if message.role == "user" or (message.role == "tool" and len(message.content) < _SHORT_RESULT):
            yield message.content
        yield from (call.arguments for call in message.calls)
    yield from _texts_of_task(episode.task) if episode.task else ()


def _texts_of_task(task: Task) -> list[str]:
    return [task.instruction, task.user_id or "", *(as_json_text(action.arguments) for action in task.actions)]


def _ids_in(texts: Iterable[str]) -> set[str]:
    """Words with a digit, but not the short numbers that are amounts, dates or zip codes."""
    words = set(re.findall(r"\w+", " ".join(texts)))
    return {word for word in words if (len(word) > 5 if word.isdigit() else re.search(r"\d", word))}
