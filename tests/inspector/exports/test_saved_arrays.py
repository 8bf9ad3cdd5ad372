"""Arrays are saved whole, with no pickle, and never over another file."""

import numpy as np
import pytest

from pijit_inspector.exports.arrays import save_arrays
from pijit_inspector.exports.destination import WriteError
from pijit_inspector.queries.store import progress


def test_saved_values_load_again_and_are_private(tmp_path):
    array = np.arange(24.0).reshape(4, 6).T[::2]
    save_arrays(str(tmp_path / "a.npy"), {"a": array})
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), array, strict=True)
    save_arrays(str(tmp_path / "a.npz"), {"file": array, "allow_pickle": 3, "label": "é"})
    with np.load(tmp_path / "a.npz") as saved:
        found = {name: value.tolist() for name, value in saved.items()}
    assert found == {"file": array.tolist(), "allow_pickle": 3, "label": "é"}
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("a.npz", {"a": np.ones(2), "b": np.array([None])}, "b has the dtype object.*pickle"),
        ("a.npz", {"a": {}}, "a is no array"),
        ("a.npy", {"a": np.ma.array([1], mask=[True])}, "lose its mask"),
        ("a.npy", {"a": 1, "b": 2}, "holds one array"),
        ("a.txt", {"a": 1}, "must end in"),
        ("mine.npy", {"a": 1}, "was not overwritten"),
        ("no/a.npy", {"a": 1}, "no such file"),
    ],
)
def test_a_refusal_names_its_cause_and_touches_nothing(tmp_path, name, values, cause):
    np.save(tmp_path / "mine.npy", [7])
    with pytest.raises(WriteError, match=cause):
        save_arrays(str(tmp_path / name), values)
    assert [np.load(path).tolist() for path in tmp_path.iterdir()] == [[7]]


def test_a_cancelled_save_leaves_no_file(tmp_path):
    job = progress.PausableJob(lambda: save_arrays(str(tmp_path / "a.npz"), {"a": np.ones(9)}))
    assert not job.advance(0)
    assert len(list(tmp_path.iterdir())) == 1
    job.cancel()
    assert not list(tmp_path.iterdir())
