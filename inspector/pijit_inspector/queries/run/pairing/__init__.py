"""Pairs a compile's capture steps with what the run did in one trip or call.

``outline`` gives each step a place in the source, and ``trips`` gives one to each visit. ``tape``
keeps the values at those places, and ``frames`` puts them beside the abstract ones. Start there.
"""
