"""The user's budget for values reaches the recorder, and bounds what it keeps."""

from contextlib import closing

import numpy as np
import pytest

import pijit
from pijit.recording import sessions
from pijit.trace.reader import TraceReader
from pijit_inspector.cli.arguments import parse
from pijit_inspector.cli.output import UsageError


@pytest.mark.parametrize(
    ("text", "size"),
    [("256M", 256 << 20), ("1g", 1 << 30), ("64MiB", 64 << 20), ("1.5 kB", 1536), ("0", 0)],
)
def test_a_size_is_read_in_powers_of_1024(text, size):
    assert parse(["trace", "a.py", "--budget", text]).budget == size


@pytest.mark.parametrize("text", ["", "lots", "-1M", "1X", "nan", "1iB", "9" * 400])
def test_nonsense_is_no_size(text):
    with pytest.raises(UsageError, match="is not a size such as 256M"):
        parse(["debug", "a.py", f"--budget={text}"])


@pytest.mark.parametrize(
    ("budget", "error"), [("1G", TypeError), (True, TypeError), (-1, ValueError)]
)
def test_record_refuses_a_bad_budget(tmp_path, budget, error):
    with pytest.raises(error, match="budget must"), pijit.record(tmp_path / "t", budget=budget):
        pass
    assert not list(tmp_path.iterdir())


def test_graphs_take_at_most_a_quarter_of_the_budget(tmp_path):
    with pijit.record(tmp_path / "t", budget=40_000):
        for function in (lambda x: x + 1, lambda x: x * 2):
            pijit.jit(function)(np.arange(1000.0))
        assert sessions.current.budget == 40_000
        assert 8000 <= sessions.current.value_bytes <= 10_000
    with closing(TraceReader(tmp_path / "t")) as trace:
        assert (trace.meta["values"], trace.meta["budget"]) == ("yes", "40000")
