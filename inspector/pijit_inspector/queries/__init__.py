"""Questions about a trace, shared by the views and the command line."""
