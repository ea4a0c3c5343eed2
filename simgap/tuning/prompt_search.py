"""Search for a paragraph to add to a simulator's prompt, with GEPA (Agrawal et al., arXiv 2507.19457).

The model that proposes paragraphs is told how the simulator differs from people in figures, and is shown no transcript.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, ProposalFn
from gepa.core.result import GEPAResult
from scipy.special import expit

from simgap.scoring.behaviour.habits import COMPARED, HABITS, LENGTH
from simgap.stats.lengths import lengths_of
from simgap.stats.likeness import Sample, conduct_of, measures, side_by_side
from simgap.stats.two_sample import fitted

Cells = list[tuple[str, int]]
# Plays a paragraph on these tasks and trials. Gives the episodes that ended, and the place in the list of each.
Play = Callable[[str, Cells], tuple[Sample, list[int]]]

MINIBATCH, MOST_NAMED, LONGEST = 8, 4, 2000
_PART = "style"
_REFLECTION = """\
A language model plays a customer in chats with a support agent. This paragraph ends its prompt:

```
<curr_param>
```

Its chats were measured against real customers' chats:

<side_info>

Rewrite the paragraph so that it behaves more as they do. It must still pursue its goal, and keep to the facts that
it is given. Do not tell it to make typing errors, or to fail on purpose.
Give only the new paragraph, in a ``` block."""


def search_prompts(
    people: Sample,
    baseline: Sample,
    play: Play,
    propose: Callable[[str], str],
    train: Cells,
    validation: Cells,
    episodes: int,
) -> list[str]:
    """The paragraphs that GEPA kept. `people` are the training people. The same replies give the same search."""
    adapter, failures = _Adapter(people, baseline, play), list[Exception]()

    def reflect(prompt: Any) -> str:
        # GEPA would log the failure and go on.
        try:
            return propose(str(prompt))
        except Exception as error:
            failures.append(error)
            raise

    advice = [HABITS[name].advised(human) for name, _, human in _widest(people, baseline)]
    result: GEPAResult[None, int] = optimize(
        seed_candidate={_PART: " ".join(["Write as a real customer would.", *advice])},
        trainset=train,
        valset=validation,
        adapter=adapter,
        reflection_lm=reflect,
        reflection_prompt_template=_REFLECTION,
        reflection_minibatch_size=min(MINIBATCH, len(train)),
        skip_perfect_score=False,
        max_metric_calls=episodes,
        stop_callbacks=lambda gepa_state: bool(failures),
        logger=_Silent(),
    )
    if failures:
        raise failures[0]
    return [_paragraph(candidate) for candidate in result.candidates]


class _Silent:
    def log(self, message: str) -> None:
        pass


class _Adapter:
    propose_new_texts: ProposalFn | None = None

    def __init__(self, people: Sample, baseline: Sample, play: Play) -> None:
        self._people, self._play = people, play
        # An episode is scored alone, with no side to cut it to. Its length counts as a habit, since that must fit too.
        sides = [one.whole() for one in (people, baseline) if len(one.written().task)]
        habits = np.vstack(sides or [np.empty((0, 1 + len(COMPARED)))])
        self._sorted = np.sort(habits, axis=0)
        x, is_simulated = self._ranked(habits), np.arange(len(habits)) >= len(people.written().task)
        self._centre, self._weights = x.mean(axis=0), fitted(x, is_simulated.astype(float))

    def evaluate(
        self, batch: Cells, candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Sample, None]:
        sample, places = self._play(_paragraph(candidate), batch)
        scores = np.zeros(len(batch))
        scores[places] = self._scores(sample)
        return EvaluationBatch([None] * len(batch), scores.tolist(), [sample] * len(batch) if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[Sample, None], components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        assert eval_batch.trajectories
        return {
            _PART: [{"Feedback": " ".join(self._feedback(eval_batch.trajectories[0])) or "No difference was found."}]
        }

    def _ranked(self, habits: np.ndarray) -> np.ndarray:
        """On the scale of the conversations that the classifier was fitted to, with squares."""
        ends = [
            [np.searchsorted(known, new, side) for side in ("left", "right")]
            for known, new in zip(self._sorted.T, habits.T, strict=True)
        ]
        ranks = (np.mean(ends, axis=1).T / max(1, len(self._sorted)) - 0.5) * 12**0.5
        return np.hstack([ranks, ranks**2 / 2])

    def _scores(self, sample: Sample) -> np.ndarray:
        """How like a person's each is, in writing and in outcome. One that gives up on its task gets nothing."""
        human, wrote = np.zeros(len(sample.task)), lengths_of(sample.turns) > 0
        if wrote.any():
            human[wrote] = expit(-4 * (self._ranked(sample.whole()) - self._centre) @ self._weights)
        if sample.are_turns:
            left = np.isin(sample.task, self._people.task[self._people.shows("leaves") == 1])
            fits = (human + np.nan_to_num(sample.shows("relevance"))) / 2 * (sample.shows("early_stops") != 1)
            return np.asarray(np.where(left, sample.shows("leaves") == 1, fits))
        scored = self._people.where(~np.isnan(self._people.success))
        rates = np.array(
            [scored.success[scored.task == task].mean() if task in scored.task else np.nan for task in sample.task]
        )
        gaps = np.nan_to_num(sample.success - rates)
        # Each episode is credited as it moves the batch's gap towards 0, so that always succeeding does not pay.
        outcome = 1 - np.sign(gaps.sum()) * gaps
        gave_up = ~wrote | (sample.shows("fidelity") == 0) | ((sample.shows("early_stops") == 1) & (gaps < 0))
        return np.where(gave_up, 0, human / 2 + outcome / 2 if len(scored.task) else human)

    def _feedback(self, sample: Sample) -> Iterator[str]:
        yield from (HABITS[name].against(ours, theirs) for name, ours, theirs in _widest(self._people, sample))
        theirs = self._people.where(np.isin(self._people.task, sample.task))
        if len(theirs.task) and "absolute_gap" in measures(theirs, sample):
            rates = (np.nanmean(one.success) for one in (sample, theirs))
            yield "The agent succeeds in {:.0%} of its chats, and in {:.0%} of real customers'.".format(*rates)
        found = conduct_of(sample)
        if "leaves" in found:
            yield f"It leaves at {found['leaves']:.0%} of turns, and customers at {conduct_of(theirs)['leaves']:.0%}."
        elif stops := found.get("early_stops"):
            yield f"In {stops:.0%} of chats it left before the agent could act."
        if (fidelity := found.get("fidelity", 1)) < 1:
            yield f"In {1 - fidelity:.0%} of chats it made up an id, an email or a zip code."


def _widest(people: Sample, simulated: Sample) -> list[tuple[str, float, float]]:
    """Of length, and of the habits on the same turns, those whose means are most standard deviations apart: each with
    the simulator's mean, and people's."""
    people, simulated = people.written(), simulated.written()
    if not (len(people.task) and len(simulated.task)):
        return []
    both, _ = side_by_side(people, simulated)
    values = np.column_stack([lengths_of(np.concatenate([people.turns, simulated.turns])), both.features])
    ours, theirs = values[both.is_simulated].mean(axis=0), values[~both.is_simulated].mean(axis=0)
    apart, names = np.abs(ours - theirs) / (values.std(axis=0) + 1e-9), (LENGTH, *COMPARED)
    widest = [(names[at], ours[at], theirs[at]) for at in np.argsort(-apart, kind="stable") if apart[at] > 0.2]
    # A single turn has no opening.
    widest = [one for one in widest if not (people.are_turns and one[0] == "opening_words")]
    return [one for one in widest if HABITS[one[0]].reads_apart(*one[1:])][:MOST_NAMED]


def _paragraph(candidate: Mapping[str, str]) -> str:
    # Braces would be taken for the prompt's own fields.
    return candidate[_PART].replace("{", "(").replace("}", ")").strip()[:LONGEST]
