"""Frames in, numbers out. No I/O."""
