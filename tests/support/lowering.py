"""Takes a function to the simulator, with every stage at hand."""

import copy

import numpy as np
from msgspec import structs

import pijit
from kernels import WORKLOADS
from loops import PROGRAMS
from pijit.backends.pipeline import compile_graph
from pijit.encoding.encoder import encode
from pijit.ir import ops
from pijit.ir.parser import parse_graph
from pijit.program.functions import make_function
from pijit.simulator.machine import SimulatedFunction
from pijit.targets import load_target

SMALL = load_target("npu-small")
EVERYTHING = WORKLOADS | PROGRAMS


def build(function, *args, target=SMALL):
    (text,) = pijit.explain(function, *copy.deepcopy(args)).graphs
    return compile_graph(parse_graph(text), "sim", target)


def workload(name, target=SMALL):
    function, make_args = EVERYTHING[name]
    return build(function, *make_args("small", np.random.default_rng(0)), target=target)


def random_inputs(compiled):
    rng = np.random.default_rng(1)
    types = (node.type for node in compiled.captured.inputs if node.op is ops.INPUT)
    return [np.asarray(rng.random(t.shape), t.dtype) for t in types]


def with_operations(machine, change):
    """A machine for bytes in which ``change`` has edited each function's list of operations."""
    module, functions = machine.module, []
    for function in module.functions:
        change(operations := list(function.operations))
        functions.append(
            make_function(operations, [x.successors for x in operations], module.buffers)
        )
    encoded = encode(structs.replace(module, functions=tuple(functions)))
    return SimulatedFunction(encoded, machine.target)
