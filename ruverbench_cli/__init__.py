"""Measure an LLM judge, and run rubric evals corrected for its errors."""

__version__ = "0.1.0"
