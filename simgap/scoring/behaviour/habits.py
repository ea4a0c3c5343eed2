"""The habits of writing that `core.writing` measures, and the words in which each is told."""

from math import inf
from typing import NamedTuple


class Habit(NamedTuple):
    # Goes on from "It". An amount has a place for its number; a share is of turns.
    does: str
    # What to tell a simulator. For an amount, a sentence for people's figures up to each limit, which may name it.
    advice: str | dict[float, str]

    @property
    def is_share(self) -> bool:
        return "{}" not in self.does

    def figure(self, value: float) -> str:
        return f"{value:.0%}" if self.is_share else f"{value:.0f}" if value >= 10 else f"{value:.1f}"

    def reads_apart(self, simulated: float, human: float) -> bool:
        """Whether the two figures still differ once they are rounded for a sentence."""
        return len({float(self.figure(value).rstrip("%")) for value in (simulated, human)}) > 1

    def against(self, simulated: float, human: float) -> str:
        ours, theirs = self.figure(simulated), self.figure(human)
        if self.is_share:
            return f"It {self.does} in {ours} of turns; your customers do in {theirs}."
        return f"It {self.does.format(ours)}; for your customers that is {theirs}."

    def advised(self, human: float) -> str:
        """One sentence for a prompt."""
        if isinstance(self.advice, str):
            return next(text for limit, text in _HOW_OFTEN.items() if human <= limit).format(self.advice)
        about = max(1, round(human)) if human < 13 else 5 * round(human / 5)
        return next(text for limit, text in self.advice.items() if human < limit).format(about)


_HOW_OFTEN = {
    0.03: "Do not {}.",
    0.15: "Hardly ever {}.",
    0.4: "Now and then, {}.",
    0.7: "Often {}.",
    1: "Nearly always {}.",
}

HABITS = {
    "turns": Habit(
        "sends {} messages a conversation",
        {1.5: "Say it in one message, then end the chat.", inf: "End the chat after about {} messages."},
    ),
    "words": Habit(
        "writes {} words a turn",
        {
            4: "Answer in just a few words.",
            11: "Keep each message to one short line.",
            22: "Keep each message to a line or two.",
            50: "Write a few lines at a time.",
            inf: "Write a full paragraph each time.",
        },
    ),
    "opening_words": Habit(
        "opens with {} words",
        {
            4: "Open with just a word or two, and explain when you are asked.",
            13: "Open with one short line, and leave the details for later.",
            30: "Open with a sentence or two on what you want.",
            inf: "Open by telling the whole story.",
        },
    ),
    "word_length": Habit(
        "uses words of {} letters on average",
        {4.2: "Use short, everyday words.", 5: "Use ordinary words, nothing formal.", inf: "Use exact, formal words."},
    ),
    "sentences": Habit(
        "writes {} sentences a turn",
        {
            1.25: "Write one sentence at a time.",
            1.75: "Write one sentence at a time, or now and then two.",
            2.5: "Write a couple of sentences at a time.",
            inf: "Write several sentences at a time.",
        },
    ),
    "length_variation": Habit(
        "varies the length of its turns by {} times their mean",
        {
            0.3: "Keep your messages about the same length.",
            0.7: "Let some messages be shorter than others.",
            inf: "Mix very short replies with much longer ones.",
        },
    ),
    "thanks": Habit("thanks the agent", "thank the agent"),
    "please": Habit("says please", "say please"),
    "apology": Habit("apologises", "apologise"),
    "greeting": Habit("opens with a greeting", "open with a greeting"),
    "question": Habit("asks a question", "ask a question"),
    "exclamation": Habit("uses an exclamation mark", "use an exclamation mark"),
    "lower_case": Habit("starts in lower case", "start a message in lower case"),
    "unpunctuated": Habit("ends without punctuation", "leave off the full stop"),
    "short": Habit("writes three words or fewer", "answer in three words or fewer"),
    "dash": Habit("uses a long dash", "use a long dash"),
    "comma": Habit("uses a comma", "use commas"),
    "numbers": Habit("gives a number or an id", "give a number or an id"),
    "first_person": Habit("speaks of itself", "say I, me or my"),
    "several_lines": Habit("writes several lines", "write several lines"),
    "acknowledgement": Habit("only acknowledges", "reply with only an OK or the like"),
    "uncertain": Habit("sounds unsure", "sound unsure"),
    "pushback": Habit("pushes back", "push back on what the agent says"),
    "emotional": Habit("shows annoyance or worry", "show annoyance or worry"),
    "pivot": Habit("changes course", "change your mind"),
    "agent_voice": Habit("speaks as if it were the agent", "speak as the agent would"),
}
SHARES = tuple(name for name, habit in HABITS.items() if habit.is_share)
# The columns of a conversation's matrix of turns.
OF_A_TURN = ("words", "word_length", "sentences", *SHARES)
# The columns of `Cut.habits`, on which the sides are compared. Length is no part of them, and is told apart.
COMPARED = ("opening_words", "length_variation", *OF_A_TURN)
LENGTH, LENGTH_SPREAD = "turns", "turns_spread"
# All that a sentence can tell. A conversation's spread is its distance from its side's median, so it has no column.
TOLD = HABITS | {
    LENGTH_SPREAD: Habit(
        "strays from its usual length by {} messages a conversation",
        {
            1: "Neither cut the chat short nor drag it out.",
            inf: "Leave early if the matter is settled, and stay on for as long as it is not.",
        },
    )
}
