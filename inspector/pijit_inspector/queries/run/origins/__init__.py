"""Answers "where did this number come from?".

A ``tape`` notes all that a short stretch of a replay computes. ``following`` takes an element back
through tapes to the op that made it, ``rules`` give that op's operand elements, and ``causes``
ranks them. Start at ``steps``, or at ``lines``, which joins the steps of one statement.
"""
