"""``%%pijit`` compiles what pays in a cell, shows the profile, and leaves no counters behind."""

import os
import subprocess
import sys

from pijit_inspector.queries.store.trace import Trace

NOTEBOOK = """
import sys
from IPython import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
for each in sys.argv[1:]:
    shell.run_cell(each, store_history=True)
"""
CELLS = [
    "%load_ext pijit",
    "import numpy as np\ndef step(x):\n    return np.abs(x * 0.5 + 1) / (x + 2) - x * 0.25",
    "own = step.__code__",
    """%%pijit -o cell.pijit
def run(x):
    for i in range(600):
        x = step(x)
        print(end="")
    return x
y = run(np.ones(400_000))
float(y[0].round(4))""",
    "print('restored', step.__code__ is own, 'enter' in run.__code__.co_names, len(y))",
    "%%pijit\nfor i in [1, 0]:\n    1 / i",
    "%%pijit --fast\npass",
]


def test_a_cell(tmp_path):
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path)}
    command = [sys.executable, "-c", NOTEBOOK, *CELLS]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert "Out[4]: 0.4" in done.stdout
    assert "of wall time" in done.stdout and "In[2]:3" in done.stdout
    assert "restored True False 400000" in done.stdout
    assert "----> 3     1 / i" in done.stdout
    assert "%%pijit takes only -o FILE" in done.stderr
    with Trace(tmp_path / "cell.pijit") as trace:
        assert "step" in [each.name for each in trace.functions.values()]
