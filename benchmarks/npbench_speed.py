"""NPBench's kernels, unchanged, beside NumPy. FOLDER is a clone of github.com/spcl/npbench."""

import argparse
import importlib.util
import json
import statistics
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pijit
from speed.timing import race, trial

Function = Callable[..., Any]


class Kernel(NamedTuple):
    function: Function
    arguments: tuple[Any, ...]

    def fresh_arguments(self) -> tuple[Any, ...]:
        return deepcopy(self.arguments)


def _function_in(path: Path, name: str) -> Function:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def load(folder: Path, name: str, preset: str) -> Kernel:
    """Return a kernel's NumPy version, with the arguments that the suite makes for it."""
    facts = json.loads((folder / "bench_info" / f"{name}.json").read_text())["benchmark"]
    stem = folder / "npbench/benchmarks" / facts["relative_path"] / facts["module_name"]
    values = dict(facts["parameters"][preset])
    if setup := facts.get("init"):
        initialize = _function_in(stem.with_suffix(".py"), setup["func_name"])
        made = initialize(*(values[each] for each in setup["input_args"]))
        names = setup["output_args"]
        values.update(zip(names, made if len(names) > 1 else [made], strict=False))
    function = _function_in(Path(f"{stem}_numpy.py"), facts["func_name"])
    return Kernel(function, tuple(values[each] for each in facts["input_args"]))


def _outcome(function: Function, kernel: Kernel) -> tuple[list[np.ndarray], float]:
    """Return a call's results and its arguments afterwards, and its seconds."""
    arguments = kernel.fresh_arguments()
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple) else (result,)
    return [np.asarray(each) for each in (*results, *arguments) if each is not None], seconds


def _agree(expected: np.ndarray, got: np.ndarray) -> bool:
    if expected.dtype != got.dtype or expected.shape != got.shape:
        return False
    if expected.dtype.kind not in "fc":
        return np.array_equal(expected, got)
    share = 1e-4 if np.finfo(expected.dtype).bits <= 32 else 1e-7
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(got, expected, rtol=0, atol=share * largest, equal_nan=True)


def measure(name: str, kernel: Kernel, runs: int) -> float:
    """Print a kernel's row, and return its speed-up."""
    jitted = pijit.jit(kernel.function)
    expected, _ = _outcome(kernel.function, kernel)
    got, first_call = _outcome(jitted, kernel)
    is_right = len(expected) == len(got) and all(map(_agree, expected, got))
    del expected, got
    contenders = {"numpy": kernel.function, "pijit": jitted}
    times = race({k: trial(f, kernel.fresh_arguments) for k, f in contenders.items()}, runs)
    speed_up = times.speed_up("pijit", over="numpy")
    print(
        f"{name:26}{1e3 * times.seconds('numpy'):10.2f}{1e3 * times.seconds('pijit'):10.2f}"
        f"{speed_up:9.2f}x{first_call:9.2f}  {'' if is_right else 'DIFFERS'}",
        flush=True,
    )
    return speed_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="only these")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L"])
    parser.add_argument("--runs", type=int, default=3, help="to take the median of (default: 3)")
    options = parser.parse_intermixed_args()
    known = sorted(path.stem for path in (options.folder / "bench_info").glob("*.json"))
    if not known:
        parser.error(f"{options.folder} is not a clone of NPBench: it has no bench_info/*.json")
    if unknown := sorted(set(options.kernels) - set(known)):
        parser.error(f"unknown kernel {unknown[0]!r}: choose from {', '.join(known)}")
    print(f"{'kernel':26}{'NumPy, ms':>10}{'pijit, ms':>10}{'speed-up':>10}{'first, s':>9}")
    ratios = [
        measure(name, load(options.folder, name, options.preset), options.runs)
        for name in options.kernels or known
    ]
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
