"""Schedules against the model on paper, any legal order, and the faults that must be caught."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs
from msgspec.structs import replace

from lowering import SMALL, build, random_inputs, with_operations, workload
from pijit.errors import SimulationError
from pijit.simulator import stitching
from pijit.simulator.controller import Budget
from pijit.targets import with_tiles

TINY_TILES = with_tiles(SMALL, {"vector": (8, 16), "cube": (8, 16, 16)})
TILE = np.ones(1024, np.float32)


def timed(function, *args, target=SMALL):
    return build(function, *args, target=target).run.simulate(args, values=False)


def spans(report):
    return [(timing.start, timing.end) for timing in report.work]


def test_tasks_queue_for_cores():
    # A full tile: dispatch 40, copy in 100 + 4096/32, neg 8 + 4096/256, copy out 100 + 4096/32.
    # The last has 16 elements: 40 + (100 + 2) + (8 + 1) + (100 + 2), after the first four.
    report = timed(lambda x: -x, np.ones(4 * 1024 + 16, np.float32))
    assert spans(report) == [(0, 520)] * 4 + [(520, 773)]
    assert [report.lanes[t.lane][-1] for t in report.work] == list("01230")
    assert (report.work[-1].ready, report.work[-1].queued_behind) == (0, 0)
    assert (report.makespan, report.critical_path()) == (773, [0, 4])
    assert [report.utilisation()[lane] for lane in ("AIC 0", "AIV 0", "AIV 1")] == [0, 1, 520 / 773]


def test_cores_share_the_bandwidth():
    # Each task moves 8192 bytes, which at 16 a cycle takes 512 cycles from cycle 40 on, in turn.
    slow = structs.replace(SMALL, cycles=structs.replace(SMALL.cycles, shared_bytes_per_cycle=16))
    report = timed(lambda x: -x, np.ones(3 * 1024, np.float32), target=slow)
    assert [(t.end, t.stall) for t in report.work] == [(552, 32), (1064, 544), (1576, 1056)]


def test_the_pipes_of_a_core_overlap():
    # The two copies in take 228 each. Between them exp (8 + 12 * 16) has run, but the second
    # copy reuses its operand's bytes and waits for it: 40 + 228 + 200 + 228 + 24 + 228.
    assert spans(timed(lambda x, y: np.exp(x) + y, TILE, TILE + 1)) == [(0, 948)]
    # Here exp runs while the first result is copied out: 40 + 228 + 24 + 228 + 228.
    assert spans(timed(lambda x: ((y := -x), np.exp(y)), TILE)) == [(0, 748)]


def test_a_copy_out_releases_its_readers_before_the_task_ends():
    # The first copy-out ends at 40 + 228 + 24 + 228 and the task at 748, plus 10 to resolve.
    report = timed(lambda x: ((y := -x), np.exp(y), np.cumsum(y)), TILE)
    assert [(t.start, t.cause) for t in report.work] == [(0, ""), (520, "copy-out")]
    assert report.work[0].end == 758


def test_a_wrap_takes_both_cores_at_once_and_frees_the_cube_first():
    # Each operand is copied to the same bytes of L1 in 100 + 1024/32, and moved on in 8 + 4. The
    # product takes 8 + 4096/512 and its move to UB 8 + 4. Then come neg and the copy out.
    x = np.ones((16, 16), np.float32)
    report = timed(lambda x: -(x @ x), x)
    (task,) = report.work
    assert (report.lanes[task.cube[0]], report.lanes[task.lane]) == ("AIC 0", "AIV 0")
    assert (task.cube[1], task.end) == (40 + 2 * 144 + 16 + 12, 356 + 12 + 132)


def test_a_long_product_costs_the_same_for_each_further_trip():
    depths = (64 * trips for trips in (2, 3, 4, 5, 50))
    pairs = ((np.ones((32, k), np.float32), np.ones((k, 32), np.float32)) for k in depths)
    ends = [timed(np.matmul, *pair).makespan for pair in pairs]
    assert np.diff(ends).tolist() == [(trip := ends[1] - ends[0]), trip, trip, 45 * trip]


def test_a_serial_task_pays_for_one_dispatch():
    def negate(x):
        for _ in range(1000):
            np.negative(x, out=x)

    # Each trip is the 480 cycles of a task's ops, and 8 to go round.
    assert spans(timed(negate, TILE)) == [(0, 40 + 1000 * 488)]
    assert spans(build(negate, TILE).run.simulate([TILE.copy()])) == [(0, 40 + 1000 * 488)]


def test_a_serial_task_costs_the_same_without_values_when_its_trips_differ():
    def prefixes(x):
        total = 0.0
        for k in range(1, 30):
            total += x[: 20 * k].sum()
        return total

    machine = build(prefixes, TILE).run
    assert machine.simulate(values=False).work == machine.simulate([TILE]).work


def relax(x):
    for _ in range(12):
        x[1:-1] = 0.5 * (x[2:] + x[:-2])


def centre(x):
    for _ in range(12):
        x[...] = (x.T - x) * 0.25 + x.T * 0.5


def test_stitching_overlaps_trips_within_the_bound():
    x = np.ones(5 * 1024, np.float32)
    alone, paired, stitched = (
        timed(relax, x, target=structs.replace(SMALL, instances_in_flight=n)) for n in (1, 2, 8)
    )
    assert stitched.makespan <= paired.makespan < 0.9 * alone.makespan
    assert (alone.stitches(), {t.cause for t in alone.work}) == (0, {"", "data", "window"})
    assert "stitch" in {timing.cause for timing in stitched.work}
    ends = [max(t[2] for t in launch.times if t) for launch in paired.launches]
    starts = [min(t[1] for t in launch.times if t) for launch in paired.launches]
    assert all(start >= end for start, end in zip(starts[2:], ends, strict=False))
    assert len({id(launch.template) for launch in stitched.launches}) == 1


def test_the_critical_path_has_no_gap():
    report = workload("transformer_block", TINY_TILES).run.simulate(values=False)
    path = [report.task(number).timing for number in report.critical_path()]
    assert (path[0].start, path[-1].end) == (0, report.makespan)
    assert all(a.start < b.start <= a.end for a, b in pairwise(path))


def test_without_values_the_schedule_is_the_same_and_the_inputs_are_left_alone():
    def settle(x):
        while x.max() > 1:
            x *= 0.5
        return np.exp(x)

    x = np.arange(3000.0)[::-1]
    machine = build(settle, x.copy()).run
    x = x.copy()
    quick = machine.simulate([x], values=False)
    assert (x[0], quick.outputs) == (2999, None)
    assert quick.work == machine.simulate([x]).work
    assert "control" in {timing.cause for timing in quick.work}
    cut = machine.simulate([x + 99], values=False, budget=Budget(tasks=10))
    assert cut.stop is not None and 0 < len(cut.work) <= 11


def many_partial_writes(x):
    for k in tuple(range(40)):
        x[k % 30, 1 + k % 7 :] += x[(k * 7) % 30, : -1 - k % 7] * 0.5


def sweeps(x):
    y = x.copy()
    for k in range(1, 12):
        y[k:] = x[:-k] * 0.5 + y[k:]
        x, y = y, x
    return x.sum(axis=0)


ORDERED = {each.__name__: each for each in (many_partial_writes, relax, centre, sweeps)}


@pytest.mark.parametrize("name", ["transformer_block", "jacobi_2d", "kmeans_step", *ORDERED])
def test_any_legal_order_gives_the_same_result(name):
    if name in ORDERED:
        compiled = build(ORDERED[name], np.ones((40, 40)), target=TINY_TILES)
    else:
        compiled = workload(name, TINY_TILES)
    reports = [
        compiled.run.simulate(random_inputs(compiled), seed=seed, checked_accesses=10**6)
        for seed in (None, 1, 2)
    ]
    for report in reports[1:]:
        np.testing.assert_equal(report.outputs, reports[0].outputs)
        assert np.argsort(spans(report), 0).tolist() != np.argsort(spans(reports[0]), 0).tolist()


SQUARE = np.ones((8, 8), np.float32)
TASK = r"task \d+ \(kernel {}\[0\]\)"


@pytest.fixture(scope="module")
def chain():
    """Kernels 0, 1 and 2 write workspaces 0, 1 and 2, and the last reads 0 and 2."""
    return build(lambda x: (y := x @ x) @ (y @ x @ x), SQUARE).run


def edited(machine, kernel, operand=None, **fields):
    def change(operations):
        old = operations[kernel]
        if operand is None:
            operations[kernel] = replace(old, **fields)
        else:
            operands = list(old.operands)
            operands[operand] = replace(operands[operand], **fields)
            operations[kernel] = replace(old, operands=tuple(operands))

    return with_operations(machine, change)


def test_the_unedited_program_passes(chain):
    assert edited(chain, 0)(SQUARE)[0][0, 0] == 8**5


def test_a_dropped_edge_is_a_race(chain):
    def drop(operations):
        operations[0] = replace(operations[0], successors=operations[0].successors[1:])

    problem = f"race in workspace0: {TASK.format(1)} reads bytes that {TASK.format(0)} writes"
    with pytest.raises(SimulationError, match=problem):
        with_operations(chain, drop)(SQUARE)


def test_a_dropped_stitch_is_a_race(monkeypatch):
    monkeypatch.setattr(
        stitching, "_edges_between", lambda pairs: stitching._StitchedEdges(pairs[1:])
    )
    with pytest.raises(SimulationError, match="race in "):
        build(centre, x := np.ones((64, 64))).run(x)


def test_a_skipped_clearing_is_a_deadlock(monkeypatch):
    def square(x):
        for _ in range(12):
            x = x @ x
        return x

    machine = build(square, np.eye(512, dtype=np.float32)).run
    assert machine.simulate(values=False).makespan
    # Only the hub's own mark is cleared, and not those of the tails that lead to it.
    monkeypatch.setattr(
        stitching, "clear_marks", lambda launch, hub, _: launch.dead_ends.__setitem__(hub, 0)
    )
    with pytest.raises(SimulationError, match=r"deadlock: task \d+ \(kernel \d\[0\]\) waits"):
        machine.simulate(values=False)


def test_a_reused_live_workspace_is_caught(chain):
    live = chain.module.operations[0].operands[2].slot
    machine = edited(edited(chain, 2, 2, slot=live), 3, 1, slot=live)
    with pytest.raises(SimulationError, match=rf"{TASK.format(3)} reads .* workspace0 that hold %"):
        machine(SQUARE)


def test_a_shifted_offset_overflows_or_leaves_memory_unwritten(chain):
    with pytest.raises(SimulationError, match=f"overflow in {TASK.format(1)}: .* workspace1"):
        edited(chain, 1, 2, offset=4)(SQUARE)
    x = np.ones(2048, np.float32)
    roomy = build(lambda x: np.cumsum(np.cumsum(np.cumsum(x)[::2]) * 2), x).run
    with pytest.raises(SimulationError, match=rf"{TASK.format(3)} reads .* that hold %"):
        edited(roomy, 2, 1, offset=8)(x)
    with pytest.raises(SimulationError, match="that were never written"):
        edited(chain, 1, 0, slot=chain.module.operations[2].operands[2].slot)(SQUARE)


def test_a_tile_beyond_the_cores_memory_overflows():
    machine = build(np.exp, x := np.ones(1024)).run
    machine.target = structs.replace(SMALL, vector=structs.replace(SMALL.vector, ub=9000))
    with pytest.raises(SimulationError, match=r"overflow in task 0 .* 9000 bytes of UB"):
        machine(x)


def test_memory_from_empty_may_be_read():
    assert build(lambda x: np.empty_like(x)[1:] * 2, TILE).run(TILE)[0].shape == (1023,)
