"""Regenerates sample_traces/ from the examples: python examples/make_sample_traces.py"""

import contextlib
import os
import sqlite3
import sys
from pathlib import Path

from pijit_inspector.cli.main import main

SAMPLES = {
    "attention": [],
    "heat": ["--backend", "sim"],
    "solver": [],
    "tile_machine": ["--values"],
    "softmax": ["-f", "softmax"],
}

if __name__ == "__main__":
    os.chdir(Path(__file__).resolve().parents[1])  # A trace's paths are relative to this folder.
    Path("sample_traces").mkdir(exist_ok=True)
    for name, options in SAMPLES.items():
        out = f"sample_traces/{name}.pijit"
        if status := main(["trace", f"examples/{name}.py", "-o", out, "--no-ui", *options]):
            sys.exit(status)
        with contextlib.closing(sqlite3.connect(out)) as trace:
            trace.execute("VACUUM")
