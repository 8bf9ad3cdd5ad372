"""Interprets bytecode symbolically, to find a graph, its guards, its side effects and its breaks."""
