"""The array browser, which shows any NumPy array. It imports NumPy. Start at ``browser``."""
