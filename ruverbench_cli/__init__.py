"""Measure an LLM judge, and run rubric evals corrected for its errors.

The Python API is `ruverbench_cli.api`.
"""

__version__ = "0.2.0"
