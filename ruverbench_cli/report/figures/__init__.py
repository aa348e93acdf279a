"""Figures, from a user's runs and from the paper's published tables."""

from ruverbench_cli.report.figures.canvas import DPI, FORMATS, Chart
from ruverbench_cli.report.figures.catalog import Gallery, gallery

__all__ = ["DPI", "FORMATS", "Chart", "Gallery", "gallery"]
