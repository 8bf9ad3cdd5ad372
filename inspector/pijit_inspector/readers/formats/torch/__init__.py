"""The structured log that torch.compile writes under TORCH_TRACE.

``log.py`` splits it into records, ``reader.py`` sorts those by compile, and ``compiles.py`` makes
stages of them. ``fx.py`` parses a graph when it is shown.
"""

from pijit_inspector.readers.kinds import DumpFormat, FileKind

LOG = FileKind(
    "TORCH_TRACE log", in_text=r'^\S{0,30}[A-Z]\d{4} [\d:.]{8,20} +\d+ .{1,400}?:\d+\] \{"'
)
FORMAT = DumpFormat(
    "torch.compile",
    LOG.name,
    (LOG,),
    rank=2,
    file_names=r".*torch_trace.*\.log",
    notations={"fx": "fx:GRAPHS", "inductor": "fx:GENERATED_CODE"},
)
