from collections import Counter

import pytest

from simgap.errors import InputError
from simgap.simulation.users.personas import draw_persona
from simgap.study.persona_tables import read_personas
from tests.own_code import OwnStudy
from tests.support import query, quick_build


def test_a_model_trained_to_play_users_gets_true_roles_and_ends_with_its_own_token(play, provider):
    provider.user = lambda request: "Ticket 0: ticket 0." if len(request["messages"]) == 2 else "<|end|>"
    episode = play(simulator='flip_roles = false\nend_token = "<|end|>"')
    messages = provider.to_user()[-1]["messages"]
    assert [message["role"] for message in messages] == ["system", "assistant", "user", "assistant"]
    assert "<|end|>" in messages[0]["content"] and "###STOP###" not in messages[0]["content"]
    assert (episode.reason, episode.messages[-1].content) == ("user_stop", "###STOP###")


def test_personas_are_drawn_by_their_weights():
    drawn = Counter(draw_persona([{"a": 1, "weight": 3}, {"a": 2}, {"a": 3, "weight": 0}], n)["a"] for n in range(4000))
    assert drawn.keys() == {"1", "2"} and drawn["1"] == pytest.approx(3000, abs=90)


def test_every_batch_meets_the_same_personas_which_reach_the_prompt_and_a_mart(workspace):
    (workspace.root / "personas.csv").write_text("mood,age\ncalm,30\nrushed,70\n")
    customer = "def Customer(messages, tools): return '###STOP###' if messages[2:] else messages[0]['content'][-25:]"
    agent = """
        def Agent(messages, tools, context):
            if "calm" in messages[-1]["content"]:
                context.tools["extend_rental"]("R1", 2)
            return "Done."
    """
    study, settings = OwnStudy(workspace), 'callable = "customer.py:Customer"\npersonas = "personas.csv"'
    top = 'tasks = ["extend"]\ntrials = 12'
    one, two = ({e.trial: e.persona for e in study.run(agent, customer, top, None, settings, batch=b)} for b in "ab")
    assert one == two
    quick_build(workspace)
    rows = query(workspace, "SELECT group_name, success_rate, is_synthetic FROM marts.persona_success ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [
        ("30", 1, True),
        ("70", 0, True),
        ("calm", 1, True),
        ("rushed", 0, True),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("about;Weight\nTerse, vague;2\n", [{"about": "Terse, vague", "weight": 2}]),
        ('about\n"Terse, vague"\nCalm\n', [{"about": "Terse, vague"}, {"about": "Calm"}]),
        ("about\nTerse, vague\nCalm\n", "line 2: a cell has no column"),
        ("about,weight\nCalm,often\n", "line 2: weight must be a number"),
        ("about,weight\nCalm,0\n", "at least one weight must be above 0"),
        ('"","mood","age"\n"1","calm",30.0\n"2",NA,70\n', [{"mood": "calm", "age": "30"}, {"age": "70"}]),
        ("mood,age\ncalm,N/A\nmood,age\nrude,70\n", [{"mood": "calm"}, {"mood": "rude", "age": "70"}]),
        ("mood,age\ncalm,30\nTotal,30\n", "line 3: is a row of totals"),
        ("mood,age\ncalm,30\nFrom the 2024 survey\n", "line 3: has one cell"),
        ("Our personas\nmood\tage\ncalm\t30\n", "line 1: looks like a title"),
        ("Our personas\n\nmood\ncalm\n", "line 1: looks like a title"),
        ("sep=,\nmood\ncalm\n", "line 1: looks like a title"),
        ("about\n", "holds no personas"),
    ],
)
def test_a_table_of_personas_is_read_or_refused_with_its_line(tmp_path, text, expected):
    (path := tmp_path / "personas.csv").write_text(text)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_personas(path)
    else:
        assert read_personas(path) == expected
