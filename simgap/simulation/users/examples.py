"""Real turns of the training people, of which a simulator is shown those from moments like the one at hand."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from simgap.errors import bad_file
from simgap.ingest.redaction import Redactor, redactor_of
from simgap.simulation.points import load_chats
from simgap.store.connection import open_store
from simgap.store.tunings import stored_splits
from simgap.study.settings import Study
from simgap.study.workspace import Workspace

MOST_EXAMPLES = 20_000
# Characters that are shown of each side's message, and that are searched.
LONGEST, SEARCHED = 400, 2000
# Beside the agent's last message, which counts as 1.
WEIGHT_OF_GOAL = 0.5
_HEADING = """\
Here is how other real customers answered at moments like this one. Write as they do, at their length and in their
tone. Their names, numbers and wishes are their own: keep to your brief for those."""


class Example(NamedTuple):
    chat: str
    person: str
    goal: str
    heard: str
    said: str
    left: bool


class Examples:
    def __init__(self, examples: list[Example], people: Mapping[str, str], redactor: Redactor) -> None:
        """`people` has the person of each chat."""
        # Imported here, because it takes half a second.
        from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
        from sklearn.pipeline import make_pipeline

        self._examples, self._people, self._redactor = examples, people, redactor
        # By runs of letters, so that any script will do.
        counts = HashingVectorizer(analyzer="char_wb", ngram_range=(4, 4), alternate_sign=False, norm=None)
        self._vectors = make_pipeline(counts, TfidfTransformer(sublinear_tf=True))
        texts = [one.heard[-SEARCHED:] for one in examples] + [one.goal[:SEARCHED] for one in examples]
        distinct = {text: at for at, text in enumerate(dict.fromkeys(texts))}
        self._by_feature = self._vectors.fit_transform(list(distinct)).T.tocsr()
        self._heard, self._goals = np.array([distinct[text] for text in texts]).reshape(2, -1)

    def nearest(self, heard: str, goal: str, count: int, chat: str | None) -> list[Example]:
        """One from each person, and none from the person whose `chat` is being played."""
        to_heard, to_goal = (self._vectors.transform([heard[-SEARCHED:], goal[:SEARCHED]]) @ self._by_feature).toarray()
        nearness = to_heard[self._heard] + WEIGHT_OF_GOAL * to_goal[self._goals]
        found, taken = list[Example](), {self._people.get(chat or "")}
        for at in np.argsort(-nearness, kind="stable"):
            if (one := self._examples[at]).person not in taken:
                found.append(one)
                taken.add(one.person)
                if len(found) == count:
                    break
        return found

    def as_prompt(self, found: list[Example], stop: str) -> str:
        def shown(one: Example) -> str:
            # Redacted before it is cut, because half an address is not recognised.
            heard, said = self._redactor.text(one.heard)[-LONGEST:], self._redactor.text(one.said)[:LONGEST]
            answer = f"{said} {stop}".strip() if one.left else said
            return f"<example>\nAgent: {heard}\nCustomer: {answer}\n</example>"

        return "\n\n".join([_HEADING, *map(shown, found)])


def load_examples(workspace: Workspace, study: Study, simulators: Iterable[str]) -> dict[str, Examples]:
    """By name, for those of the simulators and of their members that are shown any."""
    found, pools = {}, dict[tuple[str, str], Examples]()
    for _, name in {player for one in simulators for player in study.players_of("user", one)}:
        if wanted := study.simulators[name].examples:
            if (key := (wanted.benchmark, wanted.stored_by)) not in pools:
                pools[key] = _pool(workspace, study, name, *key)
            found[name] = pools[key]
    return found


def _pool(workspace: Workspace, study: Study, name: str, benchmark: str, stored_by: str) -> Examples:
    with open_store(workspace) as db:
        chats, splits = load_chats(workspace, db, benchmark, stored_by=stored_by), stored_splits(db)
    every = (
        Example(chat, person, chats.goals.get(chat, ""), point.history[-1].content, point.said, point.left)
        for point in chats.points
        if splits.get(person := chats.people[(chat := point.chat.episode_id)]) == "train"
    )
    if not (examples := list(islice(every, MOST_EXAMPLES))):
        cause = f"this workspace's store has no training people's chats on {benchmark}. Run it where it was tuned."
        raise bad_file(workspace.study_file, f"simulators.{name}.examples", cause)
    redactor = redactor_of(study.redaction, True)
    assert redactor is not None
    return Examples(examples, chats.people, redactor)
