"""networkx takes long to load, so nothing loads it before it is needed."""

import os
import subprocess
import sys

import pytest

from inspector_support import SAMPLES

SCRIPT = """
import contextlib, sys
from pijit_inspector.cli.main import main
from pijit_inspector.queries.model import bytecode
from pijit_inspector.readers.opening import opened
from trace_tour import frames

with contextlib.suppress(SystemExit):
    main(["--help"])
with opened(sys.argv[1]) as trace:
    assert frames(trace, "1 2 3 4")
    assert "networkx" not in sys.modules
    assert bytecode.reachable(trace, 0, 0)
    assert "networkx" in sys.modules
"""


@pytest.mark.slow
def test_neither_help_nor_a_views_first_frame_loads_networkx():
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SCRIPT, str(SAMPLES["attention"])]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
