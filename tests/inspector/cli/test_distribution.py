"""What ships: the sample traces, and what pip installs."""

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
from pijit_inspector.queries.store.trace import Trace

PACKAGES = ("pijit", "pijit_inspector")


def test_each_example_has_a_sample():
    examples = {path.stem for path in (ROOT / "examples").glob("*.py")}
    unsampled = {"by_hand", "dask_cluster", "device_options", "gpt2", "make_sample_traces", "waves"}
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
        not_arrays = "SELECT body FROM chunks WHERE kind != 'Piece'"
        packed = db.execute(f"SELECT body FROM blobs UNION {not_arrays}")
        bodies = [body for (body,) in plain] + [zlib.decompress(body) for (body,) in packed]
    text = re.sub(rb'"base64":"[^"]*"|(?m:^"[\w+/=]*"$)', b"", b"\n".join(bodies))
    assert re.findall(rb"""(?<![\w.)\]])/[\w.-]+/[\w./-]+|\b[A-Z]:\\\\""", text) == []
    assert SAMPLES[name].stat().st_size < 620_000


def run(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(what, site):
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    run(site.parent, sys.executable, "-m", "pip", "install", *flags, "--target", site, what)
    return site


def packaged(site):
    files = (each for name in PACKAGES for each in (site / name).rglob("*") if each.is_file())
    return {each.relative_to(site): each.read_bytes() for each in files if each.suffix != ".pyc"}


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(folder, sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT)
    return install(*folder.glob("*.whl"), folder / "site")


@pytest.mark.slow
def test_the_wheel_works_outside_the_checkout(from_wheel, tmp_path):
    site = from_wheel
    script = shutil.copy(ROOT / "examples/softmax.py", tmp_path / "script.py")
    with open(script, "a") as file:
        file.write(f"import sys\nfor name in {PACKAGES}:\n")
        file.write("    print(sys.modules[name].__file__)\n")

    command, environment = site / "bin/pijit-inspect", {**os.environ, "PYTHONPATH": str(site)}
    output = run(tmp_path, command, "trace", "script.py", "-f", "softmax", env=environment)
    assert f"{site}/pijit/__init__.py\n{site}/pijit_inspector/__init__.py\n" in output
    assert "script.pijit: 1 function · 3 calls · 1 compile · 0 recompiles · 0 breaks" in output
    assert "native backend" in output and "graph 0" in output
    demo = run(tmp_path, command, "demo", env=environment)
    assert demo.startswith(f"{site}/pijit_inspector/sample_traces/attention.pijit: 1 function")
    for data in ("pijit/py.typed", "pijit_inspector/py.typed", "pijit_inspector/cli/web.html"):
        assert (site / data).exists()


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("git") is None, reason="needs git")
def test_the_sdist_and_a_git_url_install_what_the_wheel_does(from_wheel, tmp_path):
    run(tmp_path, sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")

    # A repository of its own holds the files as they are now, whether or not they are committed.
    git = ["git", f"--git-dir={tmp_path / 'repository'}", f"--work-tree={ROOT}"]
    git += ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=no"]
    needed = ["pyproject.toml", "README.md", ".gitignore", "core", "inspector", "sample_traces"]
    for words in (["init"], ["add", *needed], ["commit", "-m", "All"]):
        run(ROOT, *git, *words)

    for name, what in {"sdist": sdist, "git": f"git+{(tmp_path / 'repository').as_uri()}"}.items():
        site = install(what, tmp_path / name)
        assert (site / "bin/pijit-inspect").exists()
        assert packaged(site) == packaged(from_wheel)
