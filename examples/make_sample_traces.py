"""Regenerates sample_traces/ from the examples: python examples/make_sample_traces.py [NAME]..."""

import contextlib
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

from pijit_inspector.cli.main import main

SAMPLES = {
    "attention": [],
    "heat": ["--backend", "sim", "--values"],
    "ponds": ["--values", "--budget", "400k"],
    "solver": [],
    "tile_machine": [],
    "softmax": ["-f", "softmax"],
}

if __name__ == "__main__":
    os.chdir(Path(__file__).resolve().parents[1])  # A trace's paths are relative to this folder.
    os.environ["PIJIT_CACHE_DIR"] = (cache := tempfile.TemporaryDirectory()).name  # Cold times.
    Path("sample_traces").mkdir(exist_ok=True)
    for name in sys.argv[1:] or SAMPLES:
        options = SAMPLES[name]
        out = f"sample_traces/{name}.pijit"
        if status := main(["trace", f"examples/{name}.py", "-o", out, "--no-ui", *options]):
            sys.exit(status)
        with contextlib.closing(sqlite3.connect(out)) as trace:
            trace.execute("VACUUM")
        os.chmod(out, 0o644)
    cache.cleanup()
