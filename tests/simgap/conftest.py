import pytest

from simgap.simulation.simulate import simulate_batch
from simgap.study.workspace import Workspace
from tests.browsing import build_study
from tests.support import stored, write_study


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The study of `tests.browsing`, with both reports. Copy it to change it."""
    return build_study(Workspace(tmp_path_factory.mktemp("built")))


@pytest.fixture
def play(workspace, provider):
    """One episode of the demo's task 0, over HTTP. `model` is the agent's, and `base` the path of its API."""

    def play(model="openai/bot", base="/v1", **study):
        write_study(workspace, provider, **study)
        ours, theirs = (
            f'model = "{m}"\napi_base = "{provider.url[:-3]}{b}"' for m, b in (("openai/bot", "/v1"), (model, base))
        )
        workspace.study_file.write_text(workspace.study_file.read_text().replace(ours, theirs))
        simulate_batch(workspace, "main")
        (episode,) = stored(workspace) or stored(workspace, "attempts")
        return episode

    return play
