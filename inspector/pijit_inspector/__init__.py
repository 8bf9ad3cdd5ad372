"""pijit-inspect: a time-travel debugger for pijit traces."""
