import pytest

from inspector_support import drive
from travelling import record, write

SOURCE = """
import numpy as np

class Rod:
    def __init__(self):
        self.u = np.linspace(1, 2, 20)

def cool(rod, rate):
    rod.u[1:] -= rate * np.diff(rod.u)
    return rod.u.sum()

rod = Rod()
for step in range(4):
    rate = 0.25 * step
    heat = cool(rod, rate)
share = rod.u / heat
name = "done"
print(name, heat, share)
"""


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return record(write(tmp_path_factory.mktemp("rod"), SOURCE), every=1000)[0]


async def _select(user, name):
    await user.click("variables", f"{name} ")


@pytest.mark.slow
def test_the_tree_opens_folds_and_leads_to_a_visit(trace):
    async def journey(user):
        await user.press("9 $")
        await _select(user, "heat")
        await user.press("o")
        assert "Where heat came from" in user.sees("origin")
        assert "line 9, visit 4" in user.cursor("origin")
        assert "and 16 smaller terms" in user.sees("origin")
        assert "return rod.u.sum()" in user.cursor("source")

        await user.press("down")
        assert "rod.u[18] = " in user.cursor("origin")
        assert "line 8, visit 4" in user.cursor("origin")
        assert "rod.u[1:] -=" in user.cursor("source")
        await user.press("right")
        assert "rate = 0.75" in user.sees("origin")
        await user.press("left")
        assert "rate = 0.75" not in user.sees("origin")
        await user.press("left")
        assert "heat = " in user.cursor("origin")

        await user.press("o")
        assert "rod.u[19] = " in user.cursor("origin")
        assert "rod.u[18] = 1.86" not in user.sees("origin")
        await user.press("O")
        assert "heat = " in user.cursor("origin")
        assert "rod.u[18] = 1.86" in user.sees("origin")

        await user.press("o enter")
        await user.wait_for("Line 8 has just set rod.u[19]", "source")
        await user.wait_for("[19] = 1.92105", "browser")  # 2 - 1.5 / 19

    drive(trace, (140, 40), journey)


def test_o_starts_from_the_browsers_element_and_refuses_what_is_no_number(trace):
    async def journey(user):
        await user.press("9 $")
        await _select(user, "name")
        await user.press("o")
        assert "No origin: name is 'done', which is not a number." in user.sees()
        await _select(user, "share")
        await user.press("enter }")
        await user.press("o")
        assert "Where share[19] came from" in user.sees("origin")
        assert "share[19] = rod.u / heat" in user.sees("origin")
        await user.press("escape")
        assert "came from" not in user.sees()
        await user.press("O")
        assert "Where share[19] came from" in user.sees("origin")

    drive(trace, (80, 24), journey)
