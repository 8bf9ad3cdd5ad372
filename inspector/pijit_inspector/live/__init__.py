"""A script that runs under the debugger: the inspector's end of it, and the script's own."""
