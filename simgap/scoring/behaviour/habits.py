"""The habits of writing that `core.writing` measures, and the words in which each is told."""

from typing import NamedTuple


class Habit(NamedTuple):
    # Goes on from "It". An amount has a place for its number; a share is of turns.
    does: str
    # What to tell a simulator, with a place for people's figure.
    advice: str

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
        if not self.is_share:
            return self.advice.format(self.figure(human))
        often = next(word for limit, word in _HOW_OFTEN if human <= limit)
        return f"{often} {self.advice}."


_HOW_OFTEN = (0.03, "Never"), (0.15, "Rarely"), (0.4, "Sometimes"), (0.7, "Often"), (1, "Nearly always")

HABITS = {
    "turns": Habit("sends {} messages a conversation", "End the chat after about {} messages."),
    "words": Habit("writes {} words a turn", "Write about {} words a message."),
    "opening_words": Habit("opens with {} words", "Keep your first message to about {} words."),
    "word_length": Habit("uses words of {} letters on average", "Use words of about {} letters on average."),
    "sentences": Habit("writes {} sentences a turn", "Write about {} sentences a message."),
    "length_variation": Habit(
        "varies the length of its turns by {} times their mean", "Vary your messages' length by {} times their mean."
    ),
    "thanks": Habit("thanks the agent", "thank the agent"),
    "please": Habit("says please", "say please"),
    "apology": Habit("apologises", "apologise"),
    "greeting": Habit("opens with a greeting", "open with a greeting"),
    "question": Habit("asks a question", "ask a question"),
    "exclamation": Habit("uses an exclamation mark", "use an exclamation mark"),
    "lower_case": Habit("starts in lower case", "start in lower case"),
    "unpunctuated": Habit("ends without punctuation", "end without punctuation"),
    "short": Habit("writes three words or fewer", "answer in three words or fewer"),
    "dash": Habit("uses a long dash", "use a long dash"),
    "comma": Habit("uses a comma", "use commas"),
    "numbers": Habit("gives a number or an id", "give a number or an id"),
    "first_person": Habit("speaks of itself", "speak of yourself"),
    "several_lines": Habit("writes several lines", "write several lines"),
    "acknowledgement": Habit("only acknowledges", "just acknowledge, with nothing more"),
    "uncertain": Habit("sounds unsure", "sound unsure"),
    "pushback": Habit("pushes back", "push back"),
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
        "Let chats run shorter or longer than usual, by about {} messages.",
    )
}
