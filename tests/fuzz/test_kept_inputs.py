import fuzzing
import pytest


@pytest.mark.parametrize("name", fuzzing.names())
def test_every_seed_is_read(name):
    target = fuzzing.target(name)
    assert [target.read(seed) for seed in target.seeds()]


@pytest.mark.parametrize(
    "path",
    [path for name in fuzzing.names() for path in fuzzing.kept(name)],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_kept_input_is_read_or_refused_in_one_short_message(path):
    target = fuzzing.target(path.parent.name)
    try:
        target.read(fuzzing.contents(path))
    except target.refusals as refusal:
        assert 0 < len(str(refusal)) < 1000
