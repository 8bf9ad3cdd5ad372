"""Fusion, tiling, encoding and the simulator, stage by stage."""

import dataclasses
import random
import struct

import numpy as np
import pytest

import pijit
from kernels import WORKLOADS
from pijit.encoding import schema
from pijit.encoding.decoder import Block, decode
from pijit.encoding.disassembler import disassemble
from pijit.encoding.encoder import encode
from pijit.encoding.instance import HUB, instantiate
from pijit.errors import DeviceError, EncodingError
from pijit.fusion.kernels import Core, Role
from pijit.ir.parser import parse_graph
from pijit.runtime.pipeline import compile_graph
from pijit.simulator.machine import SimulatedFunction
from pijit.targets import load_target, with_tiles
from pijit.tiling.builder import capacity
from support import check

SMALL = load_target("npu-small")


def build(function, *args, target=SMALL):
    (text,) = pijit.explain(function, *args).graphs
    return compile_graph(parse_graph(text), "sim", target)


def workload(name, target=SMALL):
    function, make_args = WORKLOADS[name]
    return build(function, *make_args("small", np.random.default_rng(0)), target=target)


@pytest.mark.parametrize(
    "name", ["gelu", "softmax", "layer_norm", "black_scholes", "haversine", "nbody", "adam_update"]
)
def test_fuses_into_one_kernel_with_no_workspace(name):
    fused = workload(name).lowering.fused
    assert len(fused.kernels) == 1
    assert Role.WORKSPACE not in {buffer.role for buffer in fused.buffers}


def test_attention_runs_on_cube_and_vector_cores_and_says_why_it_is_apart():
    compiled = workload("causal_attention")
    fused, timed = compiled.lowering.fused, compiled.run.schedule
    assert [kernel.core for kernel in fused.kernels] == [Core.CUBE, Core.VECTOR, Core.CUBE]
    assert sorted(node.op.name for node in fused.refusals) == ["div", "matmul"]
    assert {timed.lanes[timed.lane[task]][:3] for task in timed.order} == {"AIC", "AIV"}


def test_workspaces_are_reused_but_not_by_a_kernel_that_reads_them():
    fused = build(lambda x: x @ x @ x @ x @ x @ x, np.ones((8, 8), np.float32)).lowering.fused
    stored = [str(fused.buffers[fused.homes[k.members[0].node]]) for k in fused.kernels]
    assert stored == ["workspace0", "workspace1", "workspace0", "workspace1", "output0"]


def test_equal_kernels_share_one_callee():
    block = Block(workload("jacobi_2d").lowering.encoded)
    assert (block.directory["operations"][1], block.directory["callees"][1]) == (6, 2)


@pytest.mark.parametrize("name", WORKLOADS)
def test_tiles_that_are_live_together_are_apart_and_fit(name):
    for built in workload(name).lowering.tiling.programs:
        placements = list(built.placements.values())
        assert placements
        for index, a in enumerate(placements):
            assert a.start % 32 == 0
            assert a.end <= capacity(SMALL, a.memory)
            for b in (b for b in placements[:index] if b.memory is a.memory):
                assert b.last_op < a.first_op or b.end <= a.start or a.end <= b.start


@pytest.mark.parametrize("name", WORKLOADS)
def test_encoding_reads_back_and_every_byte_has_a_name(name):
    lowering = workload(name).lowering
    assert decode(lowering.encoded) == lowering.tiling.function
    rows = list(disassemble(lowering.encoded))
    assert [row.start for row in rows] + [len(lowering.encoded)] == [0] + [row.end for row in rows]


def test_damaged_bytes_give_an_encoding_error_and_nothing_else():
    encoded, rng, refused = workload("causal_attention").lowering.encoded, random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(encoded)
        struct.pack_into(
            "<q", damaged, 8 * rng.randrange(len(encoded) // 8), rng.choice([-7, 99_999])
        )
        try:
            decode(bytes(damaged))
        except EncodingError:
            refused += 1
    assert refused > 150
    for data, problem in [(b"", "not an encoded"), (encoded[:-1], "the header says")]:
        with pytest.raises(EncodingError, match=problem):
            decode(data)
    with pytest.raises(EncodingError, match="version 2"):
        decode(schema.HEADER.pack(schema.MAGIC, 2, len(encoded)) + encoded[schema.HEADER.size :])


def test_the_simulator_computes_what_the_bytes_say():
    x = np.ones(5, np.float32)
    encoded = build(lambda x: x + 1.5, x).lowering.encoded
    edited = encoded.replace(np.float32(1.5).tobytes(), np.float32(4).tobytes()).replace(
        b"add", b"sub"
    )
    assert SimulatedFunction(edited, SMALL)(x)[0].tolist() == [-3] * 5


def random_order(instance, rng):
    waiting, order = instance.predecessor_counts.tolist(), []
    ready = [task for task, count in enumerate(waiting) if not count]
    while ready:
        order.append(task := ready.pop(rng.choice([-1, rng.randrange(len(ready))])))
        for successor in instance.successors[slice(*instance.successor_starts[task : task + 2])]:
            waiting[successor] -= 1
            if not waiting[successor]:
                ready.append(successor)
    assert len(order) == len(waiting)
    return [task for task in order if instance.operation[task] != HUB]


def many_partial_writes(x):
    for k in range(40):
        x[k % 30, 1 + k % 7 :] += x[(k * 7) % 30, : -1 - k % 7] * 0.5


@pytest.mark.parametrize(
    "name", ["transformer_block", "jacobi_2d", "kmeans_step", "partial_writes"]
)
def test_any_legal_order_gives_the_same_result_and_the_edges_matter(name):
    target = with_tiles(SMALL, {"vector": (8, 16), "cube": (8, 16, 16)})
    if name == "partial_writes":
        compiled = build(many_partial_writes, np.ones((30, 40)), target=target)
    else:
        compiled = workload(name, target)

    def run(machine, order):
        rng = np.random.default_rng(1)
        types = [node.type for node in compiled.captured.inputs]
        return machine.run([rng.random(t.shape).astype(t.dtype) for t in types], order)

    machine, rng = compiled.run, random.Random(0)
    expected = run(machine, machine.schedule.order)
    for _ in range(3):
        np.testing.assert_equal(run(machine, random_order(machine.instance, rng)), expected)
    unordered = SimulatedFunction(encode(dataclasses.replace(machine.function, edges=())), target)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(run(unordered, random_order(unordered.instance, rng)), expected)


def test_a_hub_stands_in_for_edges_from_all_to_all():
    x = np.ones((512, 512), np.float32)
    instance = instantiate(build(lambda x: np.exp(x) @ np.exp(x), x).run.function)
    work = instance.operation != HUB
    assert (work.sum(), (~work).sum(), len(instance.successors)) == (512, 1, 512)


def test_cycles_match_the_model_on_paper():
    # A full tile: dispatch 40, copy in 100 + 4096/32, neg 8 + 4096/256, copy out 100 + 4096/32.
    # The last has 16 elements: 40 + (100 + 2) + (8 + 1) + (100 + 2), after the first four.
    timed = build(lambda x: -x, np.ones(4 * 1024 + 16, np.float32)).run.schedule
    assert (timed.start, timed.end) == ([0, 0, 0, 0, 520], [520, 520, 520, 520, 773])
    assert [timed.lanes[lane] for lane in timed.lane] == [
        "AIV 0",
        "AIV 1",
        "AIV 2",
        "AIV 3",
        "AIV 0",
    ]


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (("ub = 196608", "ub = 12"), r"vector\.ub"),
        (("cores = 4", "coers = 4"), "coers"),
        (("[cycles]", "[cycles"), "line"),
    ],
)
def test_a_bad_device_file_is_refused_by_its_key(edit, problem, tmp_path):
    source = (pijit.targets.target._BUNDLED / "npu-small.toml").read_text("utf-8")
    (tmp_path / "device.toml").write_text(source.replace(*edit), "utf-8")
    with pytest.raises(DeviceError, match=rf"device\.toml.*{problem}"):
        pijit.jit(device=tmp_path / "device.toml")


def test_tiles_that_wait_for_in_place_stores_count_against_the_cores_memory():
    def scatter(x, outs):
        centred = x - x.mean(axis=1, keepdims=True)
        for k, out in enumerate(outs):
            out[...] = centred * k

    x, outs = np.arange(3000.0).reshape(2, 1500), [np.zeros((2, 1500)) for _ in range(30)]
    assert check(scatter, x, outs, backend="sim", fullgraph=True).graphs == 1
