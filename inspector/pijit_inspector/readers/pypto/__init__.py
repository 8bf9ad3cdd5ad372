"""The files that PyPTO writes for a run."""
