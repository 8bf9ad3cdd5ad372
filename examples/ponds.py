"""Ponds whose gates hold them at one depth, until a NaN: pijit-inspect demo ponds"""

import numpy as np

SIDE, HOURS = 12, 1500
TARGET, RAIN, GAIN = 1.0, 0.02, 0.008


def gauges(depth):
    """Return each pond's depth, as the one flat list that the gauges send."""
    return depth.ravel(order="F")


def gates_for(readings):
    """Open a gate further as its pond rises."""
    excess = readings.reshape(SIDE, SIDE) - TARGET
    return np.maximum(RAIN + GAIN * excess, 0.0)


def main():
    rng = np.random.default_rng(7)
    rows, columns = np.indices((SIDE, SIDE))
    storm = np.exp(-((rows - 3) ** 2 + (columns - 8) ** 2) / 2)
    depth = np.full((SIDE, SIDE), TARGET)
    for hour in range(HOURS):
        rain = RAIN * rng.uniform(0.9, 1.1, (SIDE, SIDE)) * (1 + storm * hour / 300)
        gate = gates_for(gauges(depth))
        outflow = gate * np.sqrt(depth)
        depth += rain - outflow
    print(f"mean depth {depth.mean():.3f}")


if __name__ == "__main__":
    main()
