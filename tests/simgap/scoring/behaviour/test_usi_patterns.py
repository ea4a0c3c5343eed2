"""USI by its authors' patterns. Their file is not here: this one has its shape, and patterns of our own."""

import hashlib
import json

import pytest
from msgspec.structs import replace

from simgap.environment.upstream.catalogue import USI_SCORER, USI_SCORER_FILE
from simgap.environment.upstream.download import pins
from simgap.errors import InputError
from simgap.scoring.behaviour.published import published_features
from simgap.scoring.behaviour.usi_patterns import load_usi_patterns
from tests.support import episode, ingest, query, quick_build, said, write_logs
from tests.upstream import serving

SOURCE = r'''
import re
from pathlib import Path

Path(__file__).with_name("ran").touch()
POLITE_PATTERNS = re.compile(r"\b(kind regards|" r"ta)\b", re.IGNORECASE)
EMOTION_PATTERNS = re.compile("|".join([r"\bargh\b", "grr"]))
EMDASH_RE = re.compile("[\u2014]")
ACK_ONLY_RE = re.compile(r"(roger|aye)[.!]*$", flags=re.I | re.S)
ID_DENSITY_RE = re.compile(r"(#)(w\d+)")
UNCERTAINTY_RE = re.compile(r"(?<!no )doubt")
CERTAINTY_RE: re.Pattern = re.compile(r"no " + r"doubt")
PUSHBACK_Q_RE = re.compile(r"really\?")
CLARIFY_Q_RE = re.compile(r"""meaning  # or the like""", re.VERBOSE)
INFO_Q_RE = re.compile(r"\bwhen\b")
ACCUSATION_RE = re.compile(r"Blame")
PIVOT_RE = re.compile(r"rather")
ID_CONFUSE_RE = re.compile(r"at your service")


def features(conversation):
    raise SystemExit
'''


@pytest.fixture
def file(workspace):
    (path := workspace.root / "utils.py").write_text(SOURCE)
    return path


def test_features_follow_the_authors_patterns_and_conventions_and_their_file_is_not_run(file):
    turns = (
        "Ta. When is #W1 or #W2 due?",
        "Meaning when, really?",
        "Aye.",
        "No doubt, Blame — ###STOP###",
        "###STOP###",
    )
    chat = episode(0, *(text for turn in turns for text in (turn, "Well.")))
    chat = replace(chat, messages=(replace(chat.messages[0], suggested=True), *chat.messages[1:]))
    (row,) = published_features([chat], load_usi_patterns(file))
    assert row.pop("word_lists").startswith("odyssim-unverified+") and row.pop("episode_id")
    # Four turns, of 7, 3, 1 and 5 words.
    expected = dict.fromkeys(("polite", "dash", "certain", "pushback", "information_question", "acknowledgement"), 0.25)
    expected |= {"short": 0.5, "words": 4, "opening_words": 7, "front_loading": 10 / 16, "identifiers": 0.5}
    assert row == pytest.approx(dict.fromkeys(row, 0) | expected | {"length_variation": 5**0.5 / 4})
    assert not file.with_name("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('r"rather"', "open('x').read()"), "line 17: this is code"),
        (("re.VERBOSE", "re.DEBUG"), "line 14: this is code"),
        (('r"rather"', '"("'), "line 17: PIVOT_RE is not a regular expression"),
        (("PIVOT_RE", "OTHER"), "does not assign PIVOT_RE"),
        (("import re", "import"), "not Python"),
    ],
)
def test_anything_but_literals_is_refused_with_its_line(file, change, message):
    file.write_text(SOURCE.replace(*change))
    with pytest.raises(InputError, match=message):
        load_usi_patterns(file)


def test_the_download_is_verified_and_says_what_to_set(simgap, workspace, tmp_path, monkeypatch):
    pin = pins()[USI_SCORER]
    (served := tmp_path / "site" / USI_SCORER / pin["commit"] / USI_SCORER_FILE).parent.mkdir(parents=True)
    served.write_text(SOURCE)
    with serving(tmp_path, monkeypatch):
        assert "does not match its checksum" in simgap("download", "usi-patterns").err
        monkeypatch.setitem(pin, "files", {USI_SCORER_FILE: hashlib.sha256(SOURCE.encode()).hexdigest()})
        assert 'usi_patterns = "downloads/usi-patterns.py" under [analysis]' in simgap("download", "usi-patterns").out
    assert load_usi_patterns(workspace.root / "downloads" / "usi-patterns.py").version == "odyssim-df47a21"


def test_usi_says_which_lists_made_it_pools_both_domains_and_leaves_style_alone(workspace, file, tmp_path):
    def chat(domain, task, text, **user):
        return {"benchmark": f"tau1-{domain}", "task_id": task, "reward": 1, "messages": said(text, "Well."), **user}

    tasks = [("airline", 0), *(("retail", task) for task in range(3))]
    logs = [chat(*task, "well ta", user_kind="human") for task in tasks]
    logs += [chat(*task, "well ta" if task[0] == "retail" else "well please", simulator="sim") for task in tasks]
    ingest(workspace, write_logs(tmp_path / "logs.jsonl", logs), agent="bot", trust_reward=True)

    def built():
        quick_build(workspace)
        of = "SELECT benchmark, d1, tasks, word_lists, usi FROM marts.usi WHERE simulator = 'sim' AND {} ORDER BY 1"
        style = query(workspace, "FROM marts.style ORDER BY ALL")
        return (
            query(workspace, of.format("'+' NOT IN benchmark")),
            query(workspace, of.format("'+' IN benchmark")),
            style,
        )

    ours, pooled, style = built()
    assert ({row["word_lists"] for row in ours}, pooled) == ({"simgap-1"}, [])
    (workspace.root / "map.json").write_text(json.dumps({f"{domain}_{task}": 0.5 for domain, task in tasks}))
    workspace.study_file.write_text('[analysis]\nusi_patterns = "utils.py"\nusi_difficulty = "map.json"')
    theirs, (pooled,), same_style = built()
    assert {row["word_lists"] for row in (*theirs, pooled)} == {load_usi_patterns(file).version}
    # Polite in three tasks of four, against all four.
    d1 = 100 * (6 + 2 * 0.75 / 1.75) / 7
    assert (pooled["tasks"], pooled["d1"], pooled["usi"]) == pytest.approx((4, d1, (d1 + 400) / 5))
    assert same_style == style
