"""What a release offered, every later one offers. Add a file to `frozen/` for each release, and never edit one."""

import pytest

from tests.released import ANY_TEXT, offered
from tests.support import ROOT

RELEASES = sorted((ROOT / "tests" / "frozen").glob("offered-*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_command_flag_setting_route_column_and_python_name_is_still_there(release):
    released = release.read_text(encoding="utf-8").splitlines()
    assert {line.split()[0] for line in released} == {"command", "setting", "route", "column", "python"}
    now = set(offered())
    # A flag that takes any text still takes each of its released choices.
    gone = [line for line in released if line not in now and not (" --" in line and widened(line) in now)]
    assert gone == []


def widened(line):
    return f"{line.rpartition(' ')[0]} {ANY_TEXT}"
