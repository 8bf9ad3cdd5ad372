"""The terminal app: one view for each digit, all showing one selection."""
