"""MindSpore's text dumps."""

from pijit_inspector.readers.kinds import Format, Kind

GRAPH = Kind("MindSpore graph", in_text=r"^# ?IR entry *:|^subgraph @")
FORMAT = Format("MindSpore", "MindSpore dump", (GRAPH,), rank=3, file_names=r".*\.ir")
