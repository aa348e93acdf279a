"""Figures, tables and documents, read into pages of text and pictures."""
