"""What a release offered, every later one offers. Add a file to `frozen/` for each release, and never edit one."""

import pytest

from tests.released import offered
from tests.support import ROOT

RELEASES = sorted((ROOT / "tests" / "frozen").glob("offered-*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_command_flag_setting_route_column_and_python_name_is_still_there(release):
    released = release.read_text(encoding="utf-8").splitlines()
    assert {line.split()[0] for line in released} == {"command", "setting", "route", "column", "python"}
    assert sorted(set(released) - set(offered())) == []
