"""The command line. Textual, NumPy and the compiler load only when a command needs them.

``arguments`` declares each command with the function that runs it, which takes the parsed
arguments and gives the exit status. ``script``, ``spawning`` and ``wrapping`` run in the process
of the script that is being recorded.
"""
