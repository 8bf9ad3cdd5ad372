"""What a simulated call computed and moved, beside the most that its device can."""

from typing import NamedTuple

from pijit.simulator.report import Report
from pijit.targets.target import Target


class Amounts(NamedTuple):
    """Multiply-adds on the cube cores, bytes through the vector units, bytes of global memory."""

    products: int = 0
    vector_bytes: int = 0
    traffic: int = 0


def done_in(report: Report) -> Amounts:
    """Add up the tasks of kernels. Loops that run as one task, and host ops, are left out."""
    costs = [x for launch in report.launches if launch.function for x in launch.template.costs]
    return Amounts(*(sum(getattr(each, name) for each in costs) for name in Amounts._fields))


def most_in_a_cycle(target: Target) -> Amounts:
    model, cubes = target.cycles, target.cube.cores if target.cube else 0
    assert model is not None
    traffic = (cubes + target.vector.cores) * model.global_bytes_per_cycle
    return Amounts(
        cubes * model.cube_macs_per_cycle,
        target.vector.cores * model.vector_bytes_per_cycle,
        min(traffic, model.shared_bytes_per_cycle or traffic),
    )
