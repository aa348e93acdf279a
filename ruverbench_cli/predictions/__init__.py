"""The prediction log, and the reference implementation's prediction files."""
