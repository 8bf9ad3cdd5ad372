"""What ships: the sample traces, and the wheel."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import zlib

import pytest
from inspector_support import ROOT, SAMPLES

from pijit_inspector.queries.trace import Trace


def test_each_example_has_a_sample():
    examples = {path.stem for path in (ROOT / "examples").glob("*.py")}
    unsampled = {"by_hand", "dask_cluster", "device_options", "make_sample_traces"}
    assert set(SAMPLES) == examples - unsampled


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_is_current_small_and_holds_no_absolute_path(name):
    with Trace(SAMPLES[name]) as trace:
        assert trace.is_complete and trace.graphs
        source = (ROOT / "examples" / f"{name}.py").read_text()
        files = [(file.path, file.text) for file in trace.files.values()]
        assert files == [(f"examples/{name}.py", source)], "run examples/make_sample_traces.py"
    with contextlib.closing(sqlite3.connect(f"{SAMPLES[name].as_uri()}?mode=ro", uri=True)) as db:
        plain = db.execute("SELECT body FROM records UNION SELECT CAST(value AS BLOB) FROM meta")
        packed = db.execute("SELECT body FROM blobs UNION SELECT body FROM chunks")
        bodies = [body for (body,) in plain] + [zlib.decompress(body) for (body,) in packed]
    text = re.sub(rb'"base64":"[^"]*"|(?m:^"[\w+/=]*"$)', b"", b"\n".join(bodies))
    assert re.findall(rb"""(?<![\w.)\]])/[\w.-]+/[\w./-]+|\b[A-Z]:\\\\""", text) == []
    assert SAMPLES[name].stat().st_size < 600_000


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    site = tmp_path / "site"
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel]
    run(sys.executable, "-m", "pip", *install)
    script = shutil.copy(ROOT / "examples/softmax.py", tmp_path / "script.py")
    with open(script, "a") as file:
        file.write("import sys\nfor name in ('pijit', 'pijit_inspector'):\n")
        file.write("    print(sys.modules[name].__file__)\n")

    command, environment = site / "bin/pijit-inspect", {**os.environ, "PYTHONPATH": str(site)}
    output = run(command, "trace", "script.py", "-f", "softmax", env=environment)
    assert f"{site}/pijit/__init__.py\n{site}/pijit_inspector/__init__.py\n" in output
    assert "script.pijit: 1 function · 3 calls · 1 compile · 0 recompiles · 0 breaks" in output
    assert "native backend" in output and "graph 0" in output
    demo = run(command, "demo", env=environment)
    assert demo.startswith(f"{site}/pijit_inspector/sample_traces/attention.pijit: 1 function")
