import pytest

from simgap.errors import InputError
from simgap.scoring.behaviour.features import features, message_frame
from simgap.scoring.behaviour.words import load_word_lists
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
