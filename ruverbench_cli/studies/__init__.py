"""Scores, comparisons and strategy studies, composed from the layers below."""
