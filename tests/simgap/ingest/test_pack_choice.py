import gzip
import json
from pathlib import Path

import pytest

from simgap.environment.pack import Pack
from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest.reading import read_files
from tests.samples import tau_result
from tests.support import shared

OUTAGE = [{"task_id": 0, "trial": n, "info": {"error": "Connection error."}, "traj": []} for n in range(150)]


@pytest.fixture(scope="module")
def packs():
    return {folder.name: Pack.open(folder) for folder in sorted(shared("benchmarks").iterdir())}


@pytest.fixture
def chosen(packs, tmp_path):
    def chosen(records, only=packs, benchmark=None):
        (path := Path(tmp_path, "run.json")).write_text(json.dumps(records))
        (opened,) = read_files([path], Names(benchmark, "bot", "sim"), {name: packs[name] for name in only})
        return {row["benchmark"] for _, row in opened().rows}

    return chosen


def recorded(*parts):
    return json.loads(gzip.decompress(shared(*parts).read_bytes()))


def test_evidence_after_an_outage_decides_and_can_contradict_a_flag(chosen):
    retail = [*OUTAGE, tau_result("Hi", ("get_order_details", {"order_id": "#W2378156"}), ("think", {}), "No.")]
    assert chosen(retail, ["tau1-airline", "tau1-retail", "tau2-retail"]) == {"tau1-retail"}
    with pytest.raises(InputError, match="not those of tau1-airline"):
        chosen(retail, ["tau1-airline"])
    with pytest.raises(InputError, match="They fit tau1-retail"):
        chosen(retail, ["tau1-airline", "tau1-retail"], "tau1-airline")


@pytest.mark.parametrize("records", [OUTAGE, [tau_result("Cancel #W2378156.", "No.")]], ids=["errors", "talk"])
def test_without_evidence_it_asks_even_when_there_is_one_pack(chosen, records):
    with pytest.raises(InputError, match="Say which with --benchmark"):
        chosen(records, ["tau1-airline"])
    assert chosen(records, benchmark="tau1-retail") == {"tau1-retail"}


@pytest.mark.parametrize("name", ["tau1-retail", "tau1-airline", "tau2-retail", "tau2-airline", "tau2-telecom"])
def test_records_that_embed_no_task_are_told_apart_among_all_packs(chosen, name):
    assert chosen(recorded("conformance", f"{name}.json.gz")[:100]) == {name}


def test_a_bare_list_of_simulations_finds_its_pack(chosen):
    assert chosen(recorded("runs", "tau2-airline", "gpt-5.4_airline.json.gz")["simulations"]) == {"tau2-airline"}
