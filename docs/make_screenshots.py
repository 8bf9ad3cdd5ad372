"""Regenerates docs/images from the samples and a new profile.

It needs rsvg-convert and the DejaVu fonts.
"""

import asyncio
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from pijit_inspector.queries.store.samples import sample
from pijit_inspector.readers.opening import opened
from pijit_inspector.ui.shell.app import InspectorApp

SIZE = (150, 40)
BACKGROUND_SECONDS = 3
"""Time for what a view works out in the background, such as sparklines."""
PROFILED = "examples/waves.py"
SHOTS = {
    "capture": ("attention", "2 B o p space e x p enter c S"),
    "drawing": ("attention", "2 B o p space e x p enter c B enter 4 r g"),
    "timeline": ("attention", "2 B o p space e x p enter c B enter 7 n"),
    "kernels": ("attention", "2 B o p space e x p enter c B enter K tab"),
    "values": ("heat", "7 i i"),
    "run": ("ponds", "p d e p t h . m i n ( ) enter escape P tab down down"),
}


async def screenshot(path: Path, title: str, keys: str) -> str:
    with opened(path) as trace:
        app = InspectorApp(trace)
        async with app.run_test(size=SIZE) as pilot:
            await pilot.pause(BACKGROUND_SECONDS)
            await pilot.press(*keys.split())
            await pilot.pause(BACKGROUND_SECONDS)
            return app.export_screenshot(title=f"pijit-inspect {title}")


def for_rsvg(svg: str) -> str:
    """Size the font so that a glyph fills a cell, because rsvg ignores ``textLength``."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace(
        "font-size: 20px", "font-size: 20.264px"
    )
    return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)


def save(image: str, path: Path, title: str, keys: str) -> None:
    svg = for_rsvg(asyncio.run(screenshot(path, title, keys)))
    out = Path(__file__).with_name("images") / f"{image}.png"
    subprocess.run(["rsvg-convert", "-o", out], input=svg.encode(), check=True)


if __name__ == "__main__":
    for image, (name, keys) in SHOTS.items():
        save(image, sample(name), f"demo {name}", keys)
    save("passes", Path(__file__).with_name("samples") / "total.log", "total.log", "n n n H")
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / f"{Path(PROFILED).stem}.pijit"
        command = [sys.executable, "-m", "pijit_inspector", "trace", PROFILED, "--no-ui"]
        subprocess.run([*command, "-o", profile], cwd=Path(__file__).parents[1], check=True)
        save("profile", profile, f"trace {PROFILED}", "")
