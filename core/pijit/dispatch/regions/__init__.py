"""Compiles the functions and loops of a script, which are the regions that ``auto`` counts.

Start at ``promoting``. ``budget`` checks the plan against what capture finds, and ``haste``
spares LLVM's passes.
"""
