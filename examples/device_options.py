"""What stitching and workspace reuse are worth: the same functions on devices that lack them."""

import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

import pijit
from pijit.trace import events
from pijit.trace.reader import TraceReader

DEVICE = (files("pijit.targets") / "npu-small.toml").read_text("utf-8")


def smooth(x):
    for _ in range(20):
        x[1:-1] = 0.5 * (x[2:] + x[:-2])


def network(x, layers):
    for weights in layers:
        x = np.tanh(x @ weights)
    return x


def simulated(setting: str, function: Callable[..., Any], *args: Any) -> events.Graph:
    """Run a function on npu-small with one setting changed, and read back what was recorded."""
    key = setting.split()[0]
    kept = [line for line in DEVICE.split("\n") if not line.startswith(key)]
    with tempfile.TemporaryDirectory() as folder:
        device, path = Path(folder, "device.toml"), Path(folder, "run.pijit")
        device.write_text("\n".join([setting, *kept]), "utf-8")
        with pijit.record(path):
            pijit.jit(function, backend="sim", device=device, fullgraph=True)(*args)
        trace = TraceReader(path)
        (graph,) = trace.records(events.Graph).values()
        trace.close()
    return graph


if __name__ == "__main__":
    for count in (1, 8):
        setting = f"instances_in_flight = {count}"
        print(f"{setting}: {simulated(setting, smooth, np.ones(5000, np.float32)).makespan} cycles")
    layers = [np.eye(64, dtype=np.float32) for _ in range(8)]
    for choice in ("false", "true"):
        setting = f"reuses_workspaces = {choice}"
        graph = simulated(setting, network, np.ones((128, 64), np.float32), layers)
        print(f"{setting}: {graph.simulation.workspace_bytes} bytes of workspace")
