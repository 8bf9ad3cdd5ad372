"""NPBench's kernels, unchanged, beside NumPy. FOLDER is a clone of github.com/spcl/npbench.

A peer runs each version that the suite has for it, and the fastest one that is right counts.
"""

import argparse
import json
import statistics
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pijit
from speed.npbench_peers import PEERS, Contender, function_in, versions
from speed.timing import race, trial

Arrays = list[np.ndarray]


class Kernel(NamedTuple):
    stem: Path
    """The start of the path of each of its files."""
    name: str
    arguments: tuple[Any, ...]


def load(folder: Path, name: str, preset: str) -> Kernel:
    """Return a kernel's NumPy version, with the arguments that the suite makes for it."""
    facts = json.loads((folder / "bench_info" / f"{name}.json").read_text())["benchmark"]
    stem = folder / "npbench/benchmarks" / facts["relative_path"] / facts["module_name"]
    values = dict(facts["parameters"][preset])
    if setup := facts.get("init"):
        initialize = function_in(stem.with_suffix(".py"), setup["func_name"])
        made = initialize(*(values[each] for each in setup["input_args"]))
        names = setup["output_args"]
        values.update(zip(names, made if len(names) > 1 else [made], strict=False))
    return Kernel(stem, facts["func_name"], tuple(values[each] for each in facts["input_args"]))


def _outcome(contender: Contender, kernel: Kernel) -> tuple[Arrays, Arrays, float]:
    """Return a call's results, its arguments afterwards, and its seconds."""
    arguments = contender.copy(kernel.arguments)
    start = time.perf_counter()
    result = contender.function(*arguments)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple | list) else (result,)
    return [np.asarray(x) for x in results if x is not None], [*map(np.asarray, arguments)], seconds


def _agree(expected: np.ndarray, got: np.ndarray) -> bool:
    if expected.shape != got.shape:
        return False
    if expected.dtype.kind not in "fc":
        return np.array_equal(expected, got)
    share = 1e-4 if np.finfo(expected.dtype).bits <= 32 else 1e-7
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(got, expected, rtol=0, atol=share * largest, equal_nan=True)


def _working_peers(
    kernel: Kernel, made: Arrays, options: argparse.Namespace
) -> dict[str, Contender]:
    """Return the versions that make all that NumPy's does. JAX returns what the others write."""
    found = {}
    for peer in options.peers:
        for number, loader in enumerate(versions(peer, kernel.stem, kernel.name, options.pythran)):
            try:
                results, arguments, _ = _outcome(contender := loader(), kernel)
            except Exception:  # Each peer has its own ways to refuse.
                continue
            matches = [any(_agree(each, x) for x in results + arguments) for each in made]
            if all(matches) or (peer == "jax" and any(matches)):
                found[f"{peer} {number}"] = contender
    return found


def measure(name: str, options: argparse.Namespace) -> dict[str, float]:
    """Print a kernel's row, and return the speed-ups of pijit and of each peer that ran it."""
    kernel = load(options.folder, name, options.preset)
    plain = Contender(function_in(Path(f"{kernel.stem}_numpy.py"), kernel.name))
    jitted = Contender(pijit.jit(plain.function))
    results, arguments, _ = _outcome(plain, kernel)
    *got, first_call = _outcome(jitted, kernel)
    pairs = zip(results + arguments, got[0] + got[1], strict=True)
    is_right = all(a.dtype == b.dtype and _agree(a, b) for a, b in pairs)
    changed = zip(arguments, kernel.arguments, strict=True)
    made = results + [after for after, before in changed if not np.array_equal(after, before)]
    contenders = {"numpy": plain, "pijit": jitted} | _working_peers(kernel, made, options)
    del results, arguments, got, pairs, changed, made
    trials = {k: trial(f, partial(copy, kernel.arguments)) for k, (f, copy) in contenders.items()}
    times, best = race(trials, options.runs), dict[str, float]()
    for key in list(contenders)[1:]:
        who = key.split()[0]
        best[who] = max(best.get(who, 0), times.speed_up(key, over="numpy"))
    cells = (f"{best[x]:9.2f}x" if x in best else f"{'-':>10}" for x in ("pijit", *options.peers))
    print(
        f"{name:26}{1e3 * times.seconds('numpy'):10.2f}{1e3 * times.seconds('pijit'):10.2f}"
        f"{first_call:9.2f}{''.join(cells)}  {'' if is_right else 'DIFFERS'}",
        flush=True,
    )
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="only these")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L"])
    parser.add_argument("--runs", type=int, default=3, help="to take the median of (default: 3)")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[])
    parser.add_argument("--pythran", type=Path, metavar="DIR", help="has its NAME_pythran.so files")
    options = parser.parse_intermixed_args()
    known = sorted(path.stem for path in (options.folder / "bench_info").glob("*.json"))
    if not known:
        parser.error(f"{options.folder} is not a clone of NPBench: it has no bench_info/*.json")
    if unknown := sorted(set(options.kernels) - set(known)):
        parser.error(f"unknown kernel {unknown[0]!r}: choose from {', '.join(known)}")
    heads = "".join(f"{each:>10}" for each in ("pijit", *options.peers))
    print(f"{'kernel':26}{'NumPy, ms':>10}{'pijit, ms':>10}{'first, s':>9}{heads}")
    rows = [measure(name, options) for name in options.kernels or known]
    for who in ("pijit", *options.peers):
        if own := [row for row in rows if who in row]:
            mean, ours = (statistics.geometric_mean(x[k] for x in own) for k in (who, "pijit"))
            beside = "" if who == "pijit" else f", where pijit has {ours:.2f}x"
            print(f"{who}: {mean:.2f}x in geometric mean on {len(own)}{beside}")


if __name__ == "__main__":
    main()
