import pytest

from simgap.errors import InputError
from simgap.ingest.formats.label_tables import Label, read_labels


@pytest.fixture
def read(tmp_path):
    def read(rows):
        (path := tmp_path / "labels.csv").write_text(f"Episode ID,Source,Turns,Labeller\n{rows}")
        return read_labels(path, "me", ("agent", "user"))

    return read


def test_labels_are_read_as_people_type_them(read):
    assert read("EP-0A,Agent.,3; 5.0,\nep-0b,,,\n0a,user,,you") == [
        Label(2, "0a", "me", "agent", "", [3, 5]),
        Label(4, "0a", "you", "user", "", []),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0a,robot,,", "line 2: the source 'robot' is not one of agent, user"),
        ("0a,user,third,", "line 2: turns must be numbers"),
        ("0a,user,,\n0a,agent,,", "line 3: line 2 labels this episode user"),
        ("0a,,,", "has no row with a source"),
    ],
)
def test_a_bad_label_gets_its_line_and_cause(read, rows, message):
    with pytest.raises(InputError, match=f"labels.csv: {message}"):
        read(rows)


def test_two_spellings_of_a_labeller_are_one_and_rs_na_is_no_label(tmp_path):
    (path := tmp_path / "labels.csv").write_text("episode_id,source,labeller\na,agent,Ann\nb,user,ann.\nc,NA,NA\n")
    assert [label.labeller for label in read_labels(path, "me", ["agent", "user"])] == ["Ann", "Ann"]
