"""A trace in the formats of other tools. Each takes a trace and gives the lines of a file."""
