import pytest

from tasks.simulate import simulate
from tests.support import stored, write_study


@pytest.fixture
def play(workspace, provider):
    """One episode of the demo's task 0, over HTTP."""

    def play(**study):
        write_study(workspace, provider, **study)
        simulate.fn(workspace, "main")
        (episode,) = stored(workspace)
        return episode

    return play
