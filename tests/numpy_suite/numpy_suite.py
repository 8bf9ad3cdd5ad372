"""Runs modules of the installed NumPy's own tests, with each test function jitted.

As a script it prints the figures for each module, with constant folding on and off. Arguments
that start with a dash go to pytest and ``jit_each_test``; any others are modules to run instead.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

MODULES = (
    "numpy._core.tests.test_numeric",
    "numpy._core.tests.test_indexing",
    "numpy.lib.tests.test_function_base",
)


def run_module(module, *options):
    """Gives pytest's output if anything failed, and the totals."""
    paths = [Path(__file__).parent, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    search = os.pathsep.join(os.path.abspath(path) for path in paths if path)
    environment = os.environ | {"PIJIT_STRICT": "1", "PYTHONPATH": search}
    with tempfile.TemporaryDirectory() as folder:
        settings, figures = Path(folder, "pytest.ini"), Path(folder, "figures.json")
        settings.write_text("[pytest]\n")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "jit_each_test"]
        command += ["-c", settings, f"--figures={figures}", *options, "--pyargs", module]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        totals = Counter(json.loads(figures.read_text()) if figures.exists() else {})
    return done.stdout + done.stderr if done.returncode or "--causes" in options else "", totals


def share(totals, kind="compiled_ops"):
    return totals[kind] / (
        totals["compiled_ops"] + totals["host_ops"] + totals["ops_left_to_numpy"]
    )


if __name__ == "__main__":
    options = [argument for argument in sys.argv[1:] if argument.startswith("-")]
    print("| module | folding | tests | excluded | with a fallback | ops compiled | host ops |")
    print("|---|---|---|---|---|---|---|")
    failed = False
    for module in [argument for argument in sys.argv[1:] if argument not in options] or MODULES:
        for folding, switch in (("on", []), ("off", ["--no-folding"])):
            output, totals = run_module(module, *options, *switch)
            failed |= bool(output) and "--causes" not in options
            counts = (totals[name] for name in ("tests", "excluded", "with_a_fallback"))
            shares = (f"{share(totals, kind):.0%}" for kind in ("compiled_ops", "host_ops"))
            cells = [module.rpartition(".")[2], folding, *map(str, counts), *shares]
            print(f"{output}| {' | '.join(cells)} |", flush=True)
    sys.exit(failed)
