import shutil
from contextlib import closing

import httpx
import pytest

from simgap.report.view.app import create_app
from simgap.report.view.viewer import Viewer
from simgap.study.workspace import Workspace
from tests.collecting import NO_TLS
from tests.support import served


@pytest.fixture
def study(built, tmp_path):
    return Workspace(shutil.copytree(built.root, tmp_path / "copy"))


@pytest.fixture
def viewer(study):
    """Its address. Labels are stored as `tester`'s."""
    with closing(Viewer(study, "tester")) as viewer, served(create_app(viewer, "open-sesame")) as address:
        yield f"{address}?token=open-sesame"


@pytest.fixture
def http(viewer):
    def with_token(request):
        request.url = request.url.copy_merge_params(httpx.URL(viewer).params)
        return request

    base = viewer.partition("?")[0]
    with httpx.Client(base_url=base, auth=with_token, trust_env=False, verify=NO_TLS, timeout=60) as client:
        yield client
