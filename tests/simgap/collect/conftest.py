import threading
from contextlib import ExitStack

import httpx
import pytest

from tests.collecting import serving, write_collect
from tests.provider import perfect


@pytest.fixture
def serve(workspace, provider):
    """Serves the study with these [collect] settings, and returns its link. A second call restarts it there."""
    port = 0
    with ExitStack() as stack:

        def serve(settings="", **more):
            nonlocal port
            stack.close()
            write_collect(workspace, provider, settings, **more)
            link = stack.enter_context(serving(workspace, port))
            port = httpx.URL(link).port
            return link

        yield serve


@pytest.fixture
def hang(serve, provider):
    """The provider answers nothing until this is set. It is set before the server stops, which would wait for it."""
    released = threading.Event()
    provider.agent = lambda request: released.wait(120) and perfect(request)
    yield released
    released.set()
