"""The block of bytes: what it holds, how it reads back, and the tasks that it expands to."""

import itertools
import random
import struct

import numpy as np
import pytest
from msgspec import structs

from lowering import SMALL, build, with_operations, workload
from pijit.encoding import schema
from pijit.encoding.decoder import EncodedBlock, decode
from pijit.encoding.disassembler import disassemble
from pijit.encoding.encoder import encode
from pijit.encoding.footprints import Footprint, overlapping_tasks
from pijit.encoding.instance import HUB, instantiate
from pijit.errors import EncodingError
from pijit.program.operations import Edge, Hazard
from pijit.simulator.machine import SimulatedFunction

SQUARE = np.ones((8, 8), np.float32)


def test_equal_kernels_share_one_callee():
    block = EncodedBlock(build(lambda x: x @ x @ x @ x, SQUARE).lowering.encoded)
    assert (block.directory["operations"][1], block.directory["callees"][1]) == (3, 1)


@pytest.mark.parametrize("name", ["transformer_block", "lu_decompose", "channel_flow", "crc32"])
def test_encoding_reads_back_and_every_byte_has_a_field(name):
    lowering = workload(name).lowering
    assert decode(lowering.encoded) == lowering.tiling.module
    ranges = [each for row in disassemble(lowering.encoded) for each in row.ranges().values()]
    assert [start for start, _ in ranges] + [len(lowering.encoded)] == [0] + [e for _, e in ranges]


def test_a_field_is_where_the_disassembler_says():
    encoded = workload("lu_decompose").lowering.encoded
    loop = next(row for row in disassemble(encoded) if row.table == "loops")
    assert struct.unpack("<q", encoded[slice(*loop.ranges()["node"])]) == (loop.fields["node"],)


def test_outcasts_say_how_they_are_filled():
    def program(x, rows):
        x[::2] = 1
        np.add.at(rows, np.arange(3), 1)
        return np.exp(x)

    module = build(program, SQUARE, np.ones(3)).run.module
    covers = {
        str(module.buffers[c.slot]): c.cover.value for f in module.functions for c in f.outcasts
    }
    assert covers.items() >= {
        ("input0", "assembled"),
        ("input1", "accumulated"),
        ("output0", "exclusive"),
    }


def test_damaged_bytes_give_an_encoding_error_and_nothing_else():
    encoded, rng, refused = workload("cholesky").lowering.encoded, random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(encoded)
        place, value = 8 * rng.randrange(len(encoded) // 8), rng.choice([-7, 0, 1, 99_999])
        struct.pack_into("<q", damaged, place, value)
        try:
            decode(bytes(damaged))
        except EncodingError:
            refused += 1
    assert refused > 80
    for data, problem in [(b"", "not an encoded"), (encoded[:-1], "the header says")]:
        with pytest.raises(EncodingError, match=problem):
            decode(data)
    with pytest.raises(EncodingError, match="version 99"):
        decode(schema.HEADER.pack(schema.MAGIC, 99, len(encoded)) + encoded[schema.HEADER.size :])


def test_the_verifier_finds_records_that_disagree():
    machine = build(lambda x: np.exp(x @ x @ x).sum(), SQUARE).run
    (function,) = machine.module.functions
    for field, value in [("outcasts", ()), ("slots", (0,)), ("most_cube_cores", 9)]:
        functions = (structs.replace(function, **{field: value}),)
        with pytest.raises(EncodingError, match=field):
            decode(encode(structs.replace(machine.module, functions=functions)))

    def close_the_loop(operations):
        back = Edge(0, 0, 0, Hazard.BARRIER)
        operations[-1] = structs.replace(operations[-1], successors=(back,))

    with pytest.raises(EncodingError, match="a cycle of edges holds back kernel 0, 1"):
        with_operations(machine, close_the_loop)


def test_the_verifier_finds_a_tile_that_lies_over_a_live_one():
    encoded = bytearray(build(np.add, SQUARE, SQUARE + 1).lowering.encoded)
    rows = (row for row in disassemble(bytes(encoded)) if row.table == "raw_tensors")
    second = next(row for row in rows if row.fields["address"] == 256)
    struct.pack_into("<q", encoded, second.ranges()["address"][0], 224)
    with pytest.raises(EncodingError, match=r"kernel 0: %T\d+ lies over %T\d+"):
        decode(bytes(encoded))


def test_the_simulator_computes_what_the_bytes_say():
    x = np.ones(5, np.float32)
    encoded = build(lambda x: x + 1.5, x).lowering.encoded
    edited = encoded.replace(np.float32(1.5).tobytes(), np.float32(4).tobytes())
    assert SimulatedFunction(edited.replace(b"add", b"sub"), SMALL)(x)[0].tolist() == [-3] * 5


def test_a_hub_stands_in_for_edges_from_all_to_all():
    x = np.ones((512, 512), np.float32)
    (function,) = build(lambda x: np.exp(x) @ np.exp(x), x).run.module.functions
    instance = instantiate(function, {})
    hubs = instance.operation == HUB
    assert ((~hubs).sum(), hubs.sum(), len(instance.successors)) == (512, 2, 3 * 256)
    # The product's own hub is there for later instances, and until one comes it is a dead end.
    assert instance.dead_ends[hubs].tolist() == [False, True]
    assert instance.tails.tolist() == (instance.operation == 1).tolist()


def test_cell_matching_misses_no_pair_that_shares_a_byte():
    rng, compared = np.random.default_rng(0), 0

    def tiles(count):
        low, rows, width = rng.integers(-300, 300, count), *rng.integers(1, 5, (2, count))
        cells = [
            {a + 20 * r + c for r in range(n) for c in range(w)}
            for a, n, w in zip(low, rows, width, strict=True)
        ]
        return Footprint(low, low + 20 * (rows - 1) + width, 20, width), cells

    for _ in range(100):
        (earlier, a), (later, b) = (tiles(count) for count in rng.integers(1, 30, 2))
        pairs = {(i, j) for i, j in itertools.product(range(len(a)), range(len(b))) if a[i] & b[j]}
        assert set(zip(*overlapping_tasks(earlier, later), strict=True)) == pairs
        compared += len(pairs)
    assert compared > 50
