import pytest

from simgap.errors import InputError
from simgap.formats.participants import age_band, one_spelling, read_participants

PEOPLE = {"p1": {"country": "Côte d'Ivoire", "age": "18–34"}, "007": {"age": "55+"}}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "people.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_participants(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "participant_id,country,age\np1,Côte d'Ivoire,34\n007,,55\n",
        "\ufeffParticipant id;Country of residence; Age \r\n p1 ;Côte d'Ivoire;18-34\r\n;;\r\n007;CONSENT_REVOKED;65+\r\n",
        "Our study\n\nparticipant_id\tcountry\tage\np1\tCôte d'Ivoire\t25.0\n007\tN/A\t70\n007\t\t71\n".encode(
            "utf-16"
        ),
    ],
)
def test_a_table_saved_another_way_holds_the_same_people(read, content):
    assert read(content) == PEOPLE


@pytest.mark.parametrize(
    ("age", "band"), [("18", "18–34"), ("35", "35–54"), ("54.9", "35–54"), ("25 to 34", "18–34"), ("30-39", "30–39")]
)
def test_ages_fall_in_bands(age, band):
    assert age_band(age) == band


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,age\n1,30", "no participant_id column"),
        ("participant_id,age\np1,30\np1,60", "line 3: p1 is also on line 2"),
        ("participant_id,age\np1,old", "line 2: age 'old'"),
        ("participant_id,age\np1,1985", "line 2: age '1985'"),
        ("participant_id,age\n,30", "line 2: participant_id is empty"),
        ("participant_id,country\np1,Korea, South", "line 2: has 3 cells"),
        ('participant_id,country\np1,"Kenya\np2,India', "not CSV"),
        ("participant_id,age,Age\np1,20,60", "line 1: the column age appears twice"),
    ],
)
def test_a_bad_table_gets_its_name_the_line_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"people.csv: .*{message}"):
        read(content)


def test_letter_case_does_not_split_a_group():
    people = {"a": {"country": "kenya"}, "b": {"country": "Kenya"}, "c": {"country": "Kenya"}}
    assert {answers["country"] for answers in one_spelling(people).values()} == {"Kenya"}
