"""The compiler's views, with the values of the Run view's visit."""

import numpy as np
import pytest

import travelling
from inspector_support import SMALL, drive

SOURCE = """
    import numpy as np
    import pijit
    @pijit.jit
    def grow(u):
        for step in range(30):
            r = u - step
            u = r * 2 - u + 3 * step
        return u
    result = grow(np.arange(4.0))
    print("done")
"""
U = np.arange(4.0) + sum(range(22))
"""Before trip 22, which makes visit 23."""


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    return travelling.record(travelling.write(tmp_path_factory.mktemp("grown"), SOURCE), 40)[0]


async def go_to(user, line, number):
    file = user.app.current.state.timeline.index.files[0].file
    user.app.jump(None, f"run:visit {file} {line} {number}")
    await user.settle()
    return f"visit {number} of {user.trace.files[file].path.rpartition('/')[2]}:{line}"


def extremes(array):
    return f"{array.min():g} … {array.max():g}"


@pytest.mark.parametrize("size", [SMALL, pytest.param((140, 40), marks=pytest.mark.slow)])
def test_a_visit_leads_to_its_frame_its_nodes_and_its_tiles(grown, size):
    async def journey(user):
        visit = await go_to(user, 6, 23)
        await user.press("2")
        assert f"{visit}, recomputed" in user.reads("frame")
        assert f"= {extremes(U)}" in user.sees("frame")
        await user.press("4")
        assert extremes(U - 22) in user.cursor("lines")
        assert f"at {visit}, recomputed f64[4] {extremes(U - 22)}" in user.reads("details")
        await user.press("a")
        assert extremes(U - 22) in user.sees("browser")
        await user.press("escape down down")
        assert extremes((U - 22) * 2) in user.reads("details")
        await user.press("7" if size != SMALL else "7 g")
        await user.wait_for("numbers of visit 23", "tile")
        assert " ".join(f"{x:g}" for x in (U - 22) * 2) in " ".join(
            " ".join(user.pane("tile").lines()).split()
        )
        await user.press("9")
        scene = user.app.current.state.scene
        assert (scene.visit.line, scene.visit.number) == (7, 23)

    drive(grown, size, journey)


@pytest.mark.slow
def test_views_say_why_a_visit_has_no_values(grown):
    async def journey(user):
        await user.press("4 a")
        assert "Go to a visit in the Run view first" in user.sees()
        assert "recomputed" not in user.sees()
        await user.press("9")
        visit = await go_to(user, 10, 1)
        await user.press("2")
        assert f"No values of {visit}: this compile is of a function that is not" in user.reads(
            "frame"
        )

    drive(grown, SMALL, journey)
