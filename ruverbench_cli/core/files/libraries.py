"""The libraries that only the extra `documents` installs."""

from importlib.util import find_spec

from ruverbench_cli.core.errors import UsageError


def require_library(module: str, purpose: str) -> None:
    if not find_spec(module):
        raise UsageError(f"To read {purpose}: pip install 'ruverbench[documents]'")
