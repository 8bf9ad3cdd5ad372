"""MindSpore's text dumps."""
