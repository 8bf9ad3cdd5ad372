"""pijit-inspect: a time-travel debugger for pijit traces.

Its public surface is the command and the ``pijit_check`` fixture. Every module here is private.
"""

__all__: list[str] = []
