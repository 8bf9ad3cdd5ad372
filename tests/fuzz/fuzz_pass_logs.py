"""The readers of SSA text and of ONNX, and every question about what they make of a file."""

import sys

from fuzzing import HERE, Target, as_file

from pijit.errors import TraceError

sys.path += [str(HERE.parent / "support")]
import made_ir
from dump_support import everything, histories


def read(data):
    try:
        return everything(path := as_file(data)), histories(path)
    except TraceError as error:
        assert "the trace is damaged" not in str(error), "a reader wrote what does not open"
        raise


def seeds():
    yield from (text.encode() for _, text in made_ir.texts().values())
    yield made_ir.onnx_model(weights=20)


WORDS = ("\n", "\n}\n", "{", "(", '"', "%0", "^bb0", "!9", " loc(", " = ", "9" * 30, "  ", "\0")
TARGET = Target(read, (TraceError,), seeds, WORDS)
