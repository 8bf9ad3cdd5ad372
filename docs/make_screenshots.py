"""Regenerates docs/images from the samples and a new profile.

It needs rsvg-convert and the DejaVu fonts.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from pijit_inspector.queries.store.samples import sample
from pijit_inspector.readers.opening import opened
from pijit_inspector.ui.shell.app import InspectorApp

ROOT = Path(__file__).parents[1]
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


async def screenshot(path: Path, title: str, keys: str, later: Path | None) -> str:
    with opened(path) as trace, opened(later or path) as other:
        app = InspectorApp(trace, other=other if later else None)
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


def save(image: str, path: Path, title: str, keys: str, later: Path | None = None) -> None:
    svg = for_rsvg(asyncio.run(screenshot(path, title, keys, later)))
    out = Path(__file__).with_name("images") / f"{image}.png"
    subprocess.run(["rsvg-convert", "-o", out], input=svg.encode(), check=True)


def record(script: str, out: Path, folder: Path = ROOT) -> Path:
    command = [sys.executable, "-m", "pijit_inspector", "trace", script, "--no-ui", "-o", out]
    cache = {"PIJIT_CACHE_DIR": str(out.with_suffix(".cache"))}
    subprocess.run(command, cwd=folder, env=os.environ | cache, check=True)
    return out


def save_comparison(folder: Path) -> None:
    """Compare the attention example with a copy that does not print."""
    text, script = (ROOT / "examples/attention.py").read_text("utf-8"), folder / "attention.py"
    script.write_text(text, "utf-8")
    before = record(script.name, folder / "before.pijit", folder)
    script.write_text(re.sub(r" +print\(.*\n", "", text), "utf-8")
    after = record(script.name, folder / "after.pijit", folder)
    save("compare", before, "diff before.pijit after.pijit --ui", "", after)


if __name__ == "__main__":
    for image, (name, keys) in SHOTS.items():
        save(image, sample(name), f"demo {name}", keys)
    save("passes", Path(__file__).with_name("samples") / "total.log", "total.log", "n n n H")
    with tempfile.TemporaryDirectory() as folder:
        profile = record(PROFILED, Path(folder) / f"{Path(PROFILED).stem}.pijit")
        save("profile", profile, f"trace {PROFILED}", "")
        save_comparison(Path(folder))
