"""The command line. Textual, NumPy and the compiler load only when a command needs them."""
