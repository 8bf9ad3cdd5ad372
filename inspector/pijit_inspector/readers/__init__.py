"""Turns other tools' files into traces."""
