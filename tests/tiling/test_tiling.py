"""Logical tensors, their places on a core, and the tiled module as text and JSON."""

import json

import numpy as np
import pytest

import pijit
from lowering import EVERYTHING, SMALL, build, workload
from pijit.errors import DeviceError, IRError
from pijit.ir.symbolic import evaluate, symbol
from pijit.program import control
from pijit.program.cores import capacity
from pijit.program.tensors import OPEN, LogicalTensor, MemorySpace, RawTensor
from pijit.targets import with_tiles
from pijit.tiling.dump import tiled_lines
from pijit.tiling.serialize import tiled_from_json, tiled_to_json
from support import check


def whole(*shape, magic=0, memory=MemorySpace.GM, address=0):
    return LogicalTensor.whole(
        RawTensor(magic, np.dtype("f4"), shape, (0,) * len(shape), memory, address)
    )


def test_a_view_adds_offsets_and_checks_bounds():
    inner = whole(8, 10).view(1, (6, 6), (2, 4)).view(2, (2, OPEN), (1, 2))
    assert (inner.offset, inner.valid) == ((3, 6), (2, 4))
    for shape, offset in [((8, 7), (0, 4)), ((1, 1), (-1, 0)), ((8,), (0,))]:
        with pytest.raises(IRError, match="a view of"):
            whole(8, 10).view(1, shape, offset)


@pytest.mark.parametrize(("n", "valid"), [(3, [0, 0]), (6, [2, 2]), (20, [4, 16])])
def test_a_view_is_valid_only_as_far_as_its_parent(n, valid):
    views = [whole(symbol("n")).view(1, (extent,), (4,)) for extent in (4, OPEN)]
    assert [evaluate(view.valid[0], {"n": n}) for view in views] == valid


def test_overlap_clone_and_type_equality():
    parent = whole(8, 8)
    a, b, c = (parent.view(1, (4, 4), offset) for offset in [(0, 0), (3, 3), (0, 4)])
    assert [a.overlaps(x) for x in (b, c, whole(8, 8, magic=9))] == [True, False, False]
    assert a.overlaps(parent.view(1, (4, 4), (symbol("i"), 0)))
    copy, near, far = (
        b.clone(whole(4, 4, magic=at, memory=MemorySpace.UB, address=at).raw) for at in (1, 64, 65)
    )
    assert (copy.has_type_of(b), copy.has_type_of(parent), copy.offset) == (True, False, (0, 0))
    assert (copy.overlaps(near), copy.overlaps(far)) == (True, False)
    assert (whole(0, 4).raw.size(32), whole(0, 4).ssa(3)) == (0, "%T0@0#(3)GM::GM::IsDummy")


def test_a_product_goes_through_each_memory_in_fractals():
    x, y = np.ones((40, 100), np.float32), np.ones((100, 5), np.float32)
    lowering = build(np.matmul, x, y).lowering
    text = "\n".join(line for line, _, _ in tiled_lines(lowering.fused, lowering.tiling))
    for part in (
        "(32*t0, 64*k)#(0)GM::L0A",
        "L1::L0A",
        "L1::L0B",
        "L0C::GM",
        "f32_NZ>",
        "for k in 2",
    ):
        assert part in text
    tensors = tiled_to_json(lowering.tiling)["operations"][0]["tensors"]
    total = tensors[0]
    assert (total["shape"], total["validshape"], total["mem_range"]) == (
        [32, 8],
        [32, 5],
        [0, 1024],
    )
    assert total["dynvalidshape"] == [{"expr": "max(0, min(32, 40-32*t0))"}, 5]


@pytest.mark.parametrize("name", EVERYTHING)
def test_tiles_are_aligned_and_fit_and_json_loads_back(name):
    tiling = workload(name).lowering.tiling
    placements = [each for built in tiling.programs for each in built.placements.values()]
    assert placements
    for memory, start, end, _, _ in placements:
        unit = 512 if memory.value.startswith("L0") else 32
        assert (start % unit, end % unit) == (0, 0)
        assert end <= capacity(SMALL, memory)
    assert tiled_from_json(json.loads(json.dumps(tiled_to_json(tiling)))) == tiling.module


def test_damaged_json_is_refused():
    data = tiled_to_json(workload("gelu").lowering.tiling)
    del data["operations"][0]["tensors"][0]["dynoffset"]
    with pytest.raises(IRError, match="dynoffset"):
        tiled_from_json(data)


def test_tile_shapes_can_be_overridden():
    target = with_tiles(SMALL, (3, 5))
    (operation,) = build(np.exp, np.ones((7, 20)), target=target).run.module.operations
    assert (operation.program.grid, operation.program.ops[0].result.shape) == ((3, 4), (3, 5))


def test_offsets_and_sizes_are_read_from_tensor_data():
    module = workload("csr_product").run.module
    read = {step.symbol for step in control.walk(module.steps) if isinstance(step, control.Extract)}
    assert read and read <= {name for function in module.functions for name in function.symbols}


def test_a_loop_is_one_task_only_if_it_is_too_small_to_share():
    def halve(x):
        for _ in range(100):
            x *= 0.5

    loops = [build(halve, np.ones(size)).run.module.steps[-1] for size in (1024, 1025)]
    assert [loop.serial for loop in loops] == [True, False]


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (("ub = 196608", "ub = 12"), r"vector\.ub"),
        (("cores = 4", "coers = 4"), "coers"),
        (("[cycles]", "[cycles"), "line"),
        (("resolve = 10", "resolve = -1"), r"cycles\.resolve"),
        (("instances_in_flight = 8", "instances_in_flight = 0"), "instances_in_flight"),
    ],
)
def test_a_bad_device_file_is_refused_by_its_key(edit, problem, tmp_path):
    source = (pijit.targets.target._BUNDLED / "npu-small.toml").read_text("utf-8")
    (tmp_path / "device.toml").write_text(source.replace(*edit), "utf-8")
    with pytest.raises(DeviceError, match=rf"device\.toml.*{problem}"):
        pijit.jit(device=tmp_path / "device.toml")


def test_a_device_file_needs_none_of_the_optional_keys(tmp_path):
    lines = (pijit.targets.target._BUNDLED / "npu-small.toml").read_text("utf-8").split("\n")
    optional = ("instances_", "shared_", "resolve", "control", "host_")
    (tmp_path / "device.toml").write_text("\n".join(x for x in lines if not x.startswith(optional)))
    options = {"backend": "sim", "device": tmp_path / "device.toml", "fullgraph": True}
    assert check(lambda x: np.sort(x * 2), np.arange(5.0)[::-1], **options).host_ops == 1


def test_tiles_that_wait_for_in_place_stores_count_against_the_cores_memory():
    def scatter(x, outs):
        centred = x - x.mean(axis=1, keepdims=True)
        for k, out in enumerate(outs):
            out[...] = centred * k

    x, outs = np.arange(3000.0).reshape(2, 1500), [np.zeros((2, 1500)) for _ in range(30)]
    assert check(scatter, x, outs, backend="sim", fullgraph=True).graphs == 1


def test_each_tile_says_why_it_has_its_shape():
    def note(function, *shape, target=SMALL):
        compiled = build(function, np.ones(shape, np.float32), target=target)
        return compiled.lowering.tiling.programs[0].note

    assert note(lambda x: x + 1, 3, 5) == "tile 15: the whole array fits in one tile"
    assert "axis 1 is whole because it is reduced" in note(lambda x: x.sum(1), 900, 64)
    assert "the cube takes at most" in note(lambda x: x @ x, 200, 200)
    huge = note(lambda x: x + 1, 512, 512, target=with_tiles(SMALL, (512, 512)))
    assert "set by the tiles option; halved" in huge
