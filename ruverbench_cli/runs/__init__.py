"""Carrying judges out, and the store that keeps what they said."""
