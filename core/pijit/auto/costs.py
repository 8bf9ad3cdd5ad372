"""What compiling and dispatch cost, in nanoseconds on a core of today.

Choices are made from these and never from a clock, so each run makes the same ones.
"""

LOADING_COMPILER = 140_000_000
LOADING_LLVM = 90_000_000
CAPTURE = 4_000_000
STEP = 8_000
"""Tracing one instruction."""
GRAPH = 25_000_000
"""Any graph, besides its nodes."""
NODE = 400_000
OPTIMIZING_LOOPS, OPTIMIZED_NODE = 20_000_000, 600_000
"""What LLVM's passes add for a graph with a tight loop, and for each of its nodes."""
BREAK_SITE = 60_000_000
"""The further captures and graphs that one break leads to."""
NODES_PER_OPERATION = 1.3
"""Of one operator or call in the source."""

CALL = 2_500
"""Entering compiled code from the top of a function."""
RETURNED_ELEMENT = 0.6
"""Storing and loading what a function returns, which a compiled caller would have fused."""
LOOP_ENTRY = 120_000
"""Entering a loop from a running frame, and giving the frame its variables back."""
BREAK = 5_000
HOST_OP = 9_000
"""What a host op with no routine takes more than in plain Python."""
PACKED_ITEM = 40
"""For each item of a list, each time that a graph which indexes it is entered."""
