import shutil
from functools import partial

import httpx
import pytest

from simgap.study.workspace import Workspace
from tests.browsing import DESKTOP, drawn, viewing
from tests.collecting import NO_TLS


@pytest.fixture
def study(built, tmp_path):
    return Workspace(shutil.copytree(built.root, tmp_path / "copy"))


@pytest.fixture
def viewer(study):
    """Its address. Labels are stored as `tester`'s."""
    with viewing(study) as address:
        yield address


@pytest.fixture
def show(page):
    """Opens a report's file or the viewer's address, at a view."""

    def show(where, view="", size=DESKTOP):
        page.set_viewport_size(size)
        page.goto(f"{where if isinstance(where, str) else where.as_uri()}#{view}")
        return drawn(page)

    yield show
    assert page.problems == []


@pytest.fixture
def report(built, show):
    """The file that holds people's transcripts."""
    return partial(show, built.report / "with-people.html")


@pytest.fixture(params=["file", "served"])
def app(request, built, show):
    """The same pages in each of their forms."""
    fixture = request.getfixturevalue
    return fixture("report") if request.param == "file" else partial(show, fixture("viewer"))


@pytest.fixture
def http(viewer):
    def with_token(request):
        request.url = request.url.copy_merge_params(httpx.URL(viewer).params)
        return request

    base = viewer.partition("?")[0]
    with httpx.Client(base_url=base, auth=with_token, trust_env=False, verify=NO_TLS, timeout=60) as client:
        yield client
