import io
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from simgap.errors import InputError
from simgap.ingest.formats.participant_tables import read_participants
from tests.support import damaged

PEOPLE = {"p1": {"country": "Côte d'Ivoire", "age": "18–34"}, "007": {"age": "55+"}}


def workbook(sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "people.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return dict(read_participants(path).people.values())

    return read


@pytest.mark.parametrize(
    "content",
    [
        "participant_id,country,age\np1,Côte d'Ivoire,34\n007,,55\n",
        "\ufeffParticipant id;Country of residence; Age \r\n p1 ;Côte d'Ivoire;18-34\r\n;;\r\n007;DATA_EXPIRED;65+\r\n",
        "Our study\n\nparticipant_id\tcountry\tAge (years)\n"
        "\uff501\u200b\tCo\u0302te d'Ivoire\t25.0\n007\tN/A\t70\n007\t\t71\n".encode("utf-16"),
        "sep=;\nparticipant_id;country;age\np1;Côte d'Ivoire;18\n007;;55 or older\n",
        "Submission id,Participant id,Status,Time taken,Age,Country of residence\n"
        "a,p1,RETURNED,,DATA_EXPIRED,DATA_EXPIRED\nb,P1,APPROVED,60,20,Côte d'Ivoire\nc,007,APPROVED,9,60,\n",
        workbook(
            {
                "Notes": [["hello"]],
                "People": [
                    ["Title"],
                    [],
                    ["participant_id", "age", "country"],
                    ["p1", 20.0, "Côte d'Ivoire"],
                    ["007", 60],
                ],
            }
        ),
    ],
    ids=["csv", "excel", "utf-16", "sep", "prolific", "xlsx"],
)
def test_a_table_saved_another_way_holds_the_same_people(read, content):
    assert read(content) == PEOPLE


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
        ("participant_id,log\np1,a.json\np2,A.json.gz", "line 3: A.json is also given to p1 on line 2"),
        (workbook({"A": [["participant_id"], [1]], "B": [["participant_id"], [2]]}), "the sheets A and B"),
        (b"PK\x03\x04 and no more", "not a workbook"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_table_gets_its_name_the_line_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"people.csv: .*{message}"):
        read(content)


CSV = 'participant_id,country,age\r\np1,"Côte, d",34\r\np2,x,55+\r\n'


TABLES = [CSV.encode(), CSV.encode("utf-16"), workbook({"A": [["participant_id"], ["p1"]]})]


@given(content=st.sampled_from(TABLES).flatmap(damaged))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_damaged_table_is_read_or_refused_and_never_crashes(read, content):
    people = None
    with suppress(InputError):
        people = read(content)
    assert people is None or (people and all(people))


@pytest.mark.parametrize(
    "content",
    [
        '"","participant_id","dialect","age"\n"1","p1","SAE",30\n"2","p2",NA,NA\n',
        '"";"X";"participant.id";"dialect";"age"\n"1";1;"p1";"SAE";30\n"2";2;"p2";NA;NA\n',
        '"participant_id"\t"dialect"\t"age"\n"1"\t"p1"\t"SAE"\t30\n"2"\t"p2"\tNA\tNA\n',
        "...1,participant_id,dialect,age\n1,p1,SAE,30\n2,p2,NA,NA\n",
        "Unnamed: 0,participant_id,dialect,age\n0,p1,SAE,30\n1,p2,<NA>,\n",
        workbook({"A": [["participant_id", "dialect", "age"], ["p1", "SAE", 30], ["p2", "NA", "NA"]]}),
    ],
    ids=["write.csv", "write.csv2 twice", "write.table", "readr", "pandas", "xlsx"],
)
def test_row_names_and_na_are_no_attributes(read, content):
    assert read(content) == {"p1": {"dialect": "SAE", "age": "18–34"}, "p2": {}}


def test_namibia_is_kept_where_the_table_shows_that_it_is_meant(read, tmp_path):
    assert read('"participant_id","country"\n"p1","NA"\n"p2",NA\n') == {"p1": {"country": "NA"}, "p2": {}}
    assert read("participant_id,country\np1,NA\np2,KE\n")["p1"] == {"country": "NA"}
    assert "NA in country is taken for a place's code" in read_participants(tmp_path / "people.csv").guess


def test_prolifics_education_and_statuses_are_understood(read, tmp_path):
    header = "Participant id,Status,Highest education level completed"
    assert read(f"{header}\np1,APPROVED,PhD\np2,SCREENED OUT,\n") == {"p1": {"education": "PhD"}, "p2": {}}
    assert "1 submissions are rejected" in read_participants(tmp_path / "people.csv").guess
    both = read(f"{header},education\np1,student,PhD,high\n")
    assert both == {"p1": {"status": "student", "highest_education_level_completed": "PhD", "education": "high"}}


def test_one_mistyped_age_is_unknown_and_is_named_but_a_column_of_other_numbers_is_refused(tmp_path):
    (path := tmp_path / "people.csv").write_text("participant_id,age,country\na,3,Peru\nb,30,\nc,thirty,\nd,60,\n")
    table = read_participants(path)
    assert [one.attributes.get("age") for one in table.people.values()] == [None, "18–34", None, "55+"]
    assert table.people["a"].attributes == {"country": "Peru"} and "line 2 and 4" in table.guess
    path.write_text("participant_id,age\na,1990\nb,1985\nc,30\n")
    with pytest.raises(InputError, match="line 2: age '1990'"):
        read_participants(path)
