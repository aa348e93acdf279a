"""Masking the secrets in a text."""
