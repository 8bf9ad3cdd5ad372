"""The sections of ``native_speed.py``, and what they share."""
