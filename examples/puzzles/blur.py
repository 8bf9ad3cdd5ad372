"""Blurs an image in place. How would it run on the NPU, and what would make it faster there?"""

import numpy as np

import pijit


@pijit.jit(backend="sim")
def blur(image):
    for _ in range(6):
        image[1:-1] = 0.25 * (image[:-2] + image[2:]) + 0.5 * image[1:-1]
    return image


if __name__ == "__main__":
    print(f"mean {blur(np.eye(258, 256, dtype=np.float32)).mean():.5f}")
