"""Presses the keys of the tutorial on a NaN, and checks what it says of the program."""

import re
import runpy

import pytest

from inspector_support import ROOT, SMALL, drive
from pijit_inspector.queries.store.samples import sample

PAGE = (ROOT / "docs/finding-a-nan.md").read_text("utf-8")
PONDS = ROOT / "examples/ponds.py"


@pytest.mark.parametrize("size", [SMALL, pytest.param((140, 40), marks=pytest.mark.slow)])
def test_seven_keys_lead_from_the_nan_to_the_bug(size):
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \|", PAGE)
    assert len(rows) == 7

    async def journey(user):
        await user.wait_for("visit 1,393 of 1,500")
        assert "outflow = gate * np.sqrt(depth)" in user.cursor("source")
        for key, shown in rows:
            claims = re.findall("`(.*?)`", shown)
            assert claims[-1] not in user.sees()
            await user.press(key)
            for words in claims:
                await user.wait_for(words)
        await user.wait_for("[3, 8] = 34.59", "browser")

    drive(sample("ponds"), size, journey, waits_for_values=False)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_ponds_go_nan_for_the_order_alone(tmp_path, capsys):
    mended = tmp_path / "mended.py"
    mended.write_text(PONDS.read_text().replace('order="F"', ""))
    for script in (PONDS, mended):
        runpy.run_path(str(script), run_name="__main__")
    assert re.fullmatch(r"mean depth nan\nmean depth 1\.\d+\n", capsys.readouterr().out)
