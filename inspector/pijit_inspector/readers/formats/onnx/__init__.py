"""ONNX models. ``weights.py`` reads one without its weights; ``listing.py`` makes it text."""

from pijit_inspector.readers.kinds import DumpFormat, FileKind

# A model has no magic number. It starts with its IR version, and then another field's tag.
MODEL = FileKind("ONNX model", in_text=r"\A\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")
FORMAT = DumpFormat(
    "ONNX",
    MODEL.name,
    (MODEL,),
    rank=10,
    notations={"onnx": "listing:NOTATION"},
)
