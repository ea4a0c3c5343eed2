import pytest

from simgap.simulation.simulate import simulate_batch
from tests.support import stored, write_study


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
        (episode,) = stored(workspace)
        return episode

    return play
