import re
from importlib.resources import files

import pytest

from simgap.errors import InputError
from simgap.study.load import load_study


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "study.toml").write_text(text, encoding="utf-8")
        return load_study(path)

    return load


def test_the_template_is_valid_as_it_is_and_with_every_example_switched_on(load):
    template = files("simgap.study").joinpath("template.toml").read_text()
    assert load(template).agents == {}
    assert set(load(re.sub(r"^# (\[|\w+ = )", r"\1", template, flags=re.MULTILINE)).simulators) == {"sonnet", "local"}


def test_ids_may_be_numbers_and_one_benchmark_needs_no_list(load):
    study = load('\ufeffbenchmark = "b"\r\ntasks = [1, "2"]')
    assert (study.benchmark, study.tasks) == (["b"], ["1", "2"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trials = ", "end of document: not TOML"),
        ("\ntrails = 5", "line 2, trails: is not a setting here. Did you mean trials?"),
        ("trials = 0", "line 1, trials: should be greater than or equal to 1"),
        ("trials = true", "trials: should be a valid integer"),
        ('tasks = "some"', 'must be "all", "human" or a list'),
        (
            '[agents.a]\nmodel = "m"\n[agents.b]\nmodle = "m"',
            "line 4, agents.b.modle: is not a setting here. Did you mean model?",
        ),
        ('[agents.gpt-4.1]\nmodel = "m"', 'needs quotes: [agents."gpt-4.1"]'),
        ('[agents.a]\nmodel = "m"\ntrials = 2', "belongs at the top"),
        ("[agents.a]", "needs either model"),
        ("[simulators.s]", "line 1, simulators.s: needs either model"),
        ("[sweep.groups.g]\nclarty = 1", "line 2, sweep.groups.g.clarty: is not a setting here. Did you mean clarity?"),
        ('[analysis]\ncrossings = [["age", "Age"]]', "two different attributes"),
        ('[simulators.s]\nmodel = "m"\nprompt = "Be brief."', "must contain {instruction}"),
        ('[simulators.s]\nmodel = "m"\ninput_cost_per_token = 0', "give both"),
        ('[schedule]\ncron = "nightly"', "line 2, schedule.cron: is not a cron line"),
        ('[schedule]\ntimezone = "Mars/Olympus"', "is not a time zone"),
        ('[dask]\nsheduler = "x"', "Did you mean scheduler?"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, text, message):
    with pytest.raises(InputError, match=f"study.toml: .*{re.escape(message)}"):
        load(text)


@pytest.mark.parametrize(
    "line",
    [
        'api_key = "sk-SECRET"',
        'api_key_env = "sk-SECRET"',
        'options = { extra_headers = { X-Gateway = "Bearer SECRET" } }',
        'api_base = "https://me:SECRET@example.com"',
        'options = { extra_headers = { Authorization = "SECRET" } }',
    ],
)
def test_a_key_in_the_study_is_refused_and_not_repeated(load, line):
    with pytest.raises(InputError, match="line 3") as refused:
        load(f'[agents.a]\nmodel = "m"\n{line}')
    assert "SECRET" not in str(refused.value)
