"""Gives the operand elements that made one element of an op's result.

Each rule does the op again on the elements that it names. If that does not give the value that the
replay had, the rule is not believed, and the op counts as one that cannot be seen into.
"""
