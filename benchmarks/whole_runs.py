"""Times unedited scripts from start to end, under ``python`` and under ``python -m pijit``.

Each run has an empty disk cache. The first group has nothing to gain, so it shows what counting
costs. Name scripts to run only those.
"""

import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

REPEATS = 3
NOTHING_TO_GAIN = {
    "empty": "pass",
    "words": """
        import random
        random.seed(0)
        words = ["".join(random.choices("abcdef", k=5)) for _ in range(200_000)]
        counts = {}
        for _ in range(50):
            for word in words:
                counts[word] = counts.get(word, 0) + 1
        """,
    "recursion": """
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        fib(35)
        """,
    "heap": """
        import heapq
        def drain(size):
            heap = [(i * 7919 % size, i) for i in range(size)]
            heapq.heapify(heap)
            while heap:
                heapq.heappop(heap)
        for _ in range(400):
            drain(10_000)
        """,
    "objects": """
        class Node:
            def __init__(self, name, parent):
                self.name, self.parent = name, parent
            def path(self):
                return self.name if self.parent is None else self.parent.path() + self.name
        root = Node("/", None)
        for i in range(2_000_000):
            Node(str(i), root).path()
        """,
    "big_integers": """
        total = 1
        for i in range(6_000_000):
            total = (total * 6364136223846793005 + i) % 2**127
        """,
    "transforms": """
        import numpy as np
        x = np.random.default_rng(0).random((256, 256))
        for _ in range(1000):
            x = np.fft.irfft2(np.fft.rfft2(x) * 0.999)
        """,
    "products": """
        import numpy as np
        a = np.random.default_rng(0).random((500, 500)) / 250
        x = a
        for _ in range(400):
            x = x @ a
        """,
}
TO_GAIN = {
    "stencil": """
        import numpy as np
        u = np.random.default_rng(0).random((200, 200))
        for _ in range(15_000):
            inner = u[1:-1, 1:-1]
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            u[1:-1, 1:-1] = inner + 0.1 * (around - 4 * inner)
        """,
    "sampler": """
        import numpy as np
        def log_density(x):
            return -0.5 * x * x
        rng, x, samples = np.random.default_rng(0), 0.0, []
        for _ in range(2_000_000):
            y = x + rng.normal()
            if np.log(rng.random()) < log_density(y) - log_density(x):
                x = y
            samples.append(x)
        """,
}


def seconds(folder: str, *options: str) -> float:
    environment = {**os.environ, "PIJIT_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    start = time.perf_counter()
    subprocess.run([sys.executable, *options, "script.py"], cwd=folder, env=environment, check=True)
    return time.perf_counter() - start


def main() -> None:
    scripts = NOTHING_TO_GAIN | TO_GAIN
    for name in sys.argv[1:] or scripts:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "script.py").write_text(textwrap.dedent(scripts[name]))
            pairs = [(seconds(folder), seconds(folder, "-m", "pijit")) for _ in range(REPEATS)]
        plain, counted = map(min, zip(*pairs, strict=True))
        print(f"{name:14}{plain:7.3f} s plain {counted:7.3f} s with pijit {plain / counted:6.2f}x")


if __name__ == "__main__":
    main()
