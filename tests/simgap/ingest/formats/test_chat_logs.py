import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from simgap.environment.verdict import Grader
from simgap.ingest.formats.chat_logs import write
from tests.samples import one_of_each
from tests.support import episode, truth

TURNS = st.lists(
    st.text(max_size=8) | st.sampled_from(["5 versions", *truth(0), *truth(1), *truth(8), ("think", "{bad")]),
    max_size=6,
)
FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "status": st.sampled_from(["finished", "unfinished", "error", "abandoned"]),
        "reward": st.sampled_from([0, 0.5, 1]),
        "recorded_parts": st.fixed_dictionaries({"NL_ASSERTION": st.booleans()}),
        "trial": st.integers(0, 3),
    },
)


@given(st.sampled_from([0, 1, 8]), TURNS, FIELDS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_an_export_reads_back_with_the_same_verdict(read, tau2, task_id, turns, fields):
    before = episode(task_id, "Hi", *turns, **fields)
    after = read(json.dumps(write(before)).encode())[0].episode
    assert replace(after, episode_id=before.episode_id) == before
    assert Grader(tau2).grade(after) == Grader(tau2).grade(before)


def test_an_export_keeps_all_that_any_reader_found(read):
    for sample in one_of_each():
        before = read(sample)[0].episode
        assert replace(read([write(before)])[0].episode, episode_id=before.episode_id) == before
