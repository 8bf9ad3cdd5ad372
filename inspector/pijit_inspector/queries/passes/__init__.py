"""What the passes did: their list, one op's history, one line's fate, and where two runs part."""
