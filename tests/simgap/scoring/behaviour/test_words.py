import random
from string import ascii_lowercase

import pytest

from simgap.errors import InputError
from simgap.scoring.behaviour.features import features, message_frame
from simgap.scoring.behaviour.words import MAX_PHRASES, WordLists, load_word_lists
from simgap.scoring.behaviour.writing import writing
from tests.support import episode


def of(*turns, words=None):
    (row,) = features(message_frame([episode(0, *turns)]), words or load_word_lists()).to_dicts()
    return row


def test_word_lists_can_be_replaced_and_are_never_patterns(tmp_path):
    (path := tmp_path / "fr.toml").write_text('polite = ["s\'il vous plaît", "(.*"]\npivot = []', encoding="utf-8")
    words = load_word_lists(path)
    assert words.version.startswith("fr+")
    assert of("S’il vous PLAÎT", "Oui", "please instead", words=words)["polite"] == 0.5
    path.write_text("polit = []")
    with pytest.raises(InputError, match="polit: is not a list"):
        load_word_lists(path)


def test_every_list_may_be_as_long_as_the_limit():
    rng = random.Random(0)

    def phrase():
        return " ".join("".join(rng.choices(ascii_lowercase, k=7)) for _ in range(2))

    lists = {name: [phrase() for _ in range(MAX_PHRASES)] for name in load_word_lists().lists}
    messages = message_frame([episode(0, f"Well, {lists['pivot'][5]}.", "Yes")])
    for found in (features(messages, WordLists("long", lists)), writing(messages, lists)):
        assert found.select("pivot", "pushback").row(0) == (1, 0)
