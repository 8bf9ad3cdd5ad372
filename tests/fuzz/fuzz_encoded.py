"""The decoder of the encoded bytes. What it accepts must encode again, to an equal module."""

import base64
import random
import struct

from fuzzing import Target
from stored_stages import dumps

from pijit.encoding.decoder import decode
from pijit.encoding.encoder import encode
from pijit.errors import EncodingError


def read(data):
    module = decode(data)
    assert decode(encode(module)) == module


def seeds():
    return [
        base64.b64decode(dumps()[n, "encoded"]["graphs"][0]["data"]["base64"]) for n in range(3)
    ]


def mutate(data, _, seed):
    """One word at a time, since a block of another length is refused at once."""
    rng, changed = random.Random(seed), bytearray(data)
    if len(data) >= 16:
        at, other = (8 * rng.randrange(len(data) // 8) for _ in range(2))
        (old,), (like,) = struct.unpack_from("<q", data, at), struct.unpack_from("<q", data, other)
        near = [old + rng.choice([-2, -1, 1, 2]), old ^ 1 << rng.randrange(64), like]
        new = rng.choice([*near, rng.randrange(-2, 40), rng.choice([2**62, 2**63 - 1, 2**31])])
        struct.pack_into("<Q", changed, at, new % 2**64)
    return bytes(changed)


TARGET = Target(read, (EncodingError,), seeds, mutate=mutate)
