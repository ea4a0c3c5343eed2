"""The eight questions that Zhou et al. (arXiv 2603.11245) ask after a conversation.

Ids and options are theirs, so that answers compare with tau-usi's. The questions are in our own words.
"""

from typing import NamedTuple


class Question(NamedTuple):
    text: str
    # Lowest first.
    options: tuple[str, ...]
    scores: tuple[float, ...] = ()

    def scale(self) -> tuple[float, ...]:
        return self.scores or tuple(at / (len(self.options) - 1) for at in range(len(self.options)))

    def option(self, answer: object) -> str | None:
        """The option that an answer means: the whole of it, or its short form where only one has that."""
        given = _plain(str(answer)) if isinstance(answer, str | int | float) else None
        whole = [option for option in self.options if _plain(option) == given]
        short = [option for option in self.options if _plain(option.split(" - ")[0].split(" (")[0]) == given]
        return next((found[0] for found in (whole, short) if len(found) == 1), None)

    def score(self, answer: object) -> float | None:
        option = self.option(answer)
        return None if option is None else self.scale()[self.options.index(option)]


def _plain(text: str) -> str:
    return " ".join(text.replace("–", "-").replace("—", "-").casefold().removesuffix(".0").rstrip(".").split())


TASK_SUCCESS = "task_success"
QUESTIONS = {
    TASK_SUCCESS: Question(
        "Did the agent do what you came for?",
        (
            "No - Task failed",
            "No - Due to a policy issue, which the agent clearly explained",
            "Partially - Some progress",
            "Yes - Task completed",
            "Fully - Exceeded expectations",
        ),
    ),
    "efficiency": Question(
        "How directly did the agent get there?",
        ("Very inefficient - Too many steps", "Somewhat inefficient", "About right", "Very efficient"),
    ),
    "question_amount_preference": Question(
        "How was the number of questions that the agent asked you?", ("Too many", "Too few", "About right"), (0, 0, 1)
    ),
    "answer_effort_time": Question("How much effort did it take to answer them?", ("High", "Medium", "Low")),
    "human_like": Question("Did the agent come across as a person would?", ("No", "Partially", "Yes")),
    "interaction_flow": Question("How did the conversation flow?", ("Not smooth", "OK", "Smooth", "Excellent")),
    "overall_score": Question(
        "How would you rate the agent overall?",
        ("1 (Very poor)", "2 (Poor)", "3 (Acceptable)", "4 (Good)", "5 (Excellent)"),
    ),
    "reuse": Question("Would you use this agent again?", ("Absolutely no", "No", "Maybe", "Yes", "Absolutely yes")),
}
# The answers to `task_success` that say it was done.
DONE = QUESTIONS[TASK_SUCCESS].options[3:]
