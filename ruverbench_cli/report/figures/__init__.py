"""Figures, from a user's runs and from the paper's published tables."""
