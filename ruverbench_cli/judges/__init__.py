"""Judges, and the view through which they read a case."""
