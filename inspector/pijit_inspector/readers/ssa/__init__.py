"""What the readers of SSA text share. Such a format is a ``Syntax``, and a way to find its passes.

``syntax`` says how a compiler writes a line, and ``parsing`` makes linked lines of any such text.
``pipeline`` makes a compile of each function, with a stage for each pass. It is fed by ``logs``,
which cuts a log at its banners, or by ``folders``, which orders files.
"""
