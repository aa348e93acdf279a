"""The files that a task or a response names as its attachments."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ruverbench_cli.core.attachments.content import MAX_FILES, file_attachment
from ruverbench_cli.core.attachments.reading import DOCUMENT_SUFFIXES, IMAGE_SUFFIXES
from ruverbench_cli.core.errors import FieldError, InputError
from ruverbench_cli.core.files.text import excerpt, printable, require_within, suffix_of
from ruverbench_cli.core.work import Attachment
from ruverbench_cli.inputs.fields import is_blank

_SEPARATOR = re.compile(r"[\n;,|]")
_AROUND_A_NAME = " \t\r\"'[]"
_LONGEST_NAME = 1_000


def is_figure_or_document(path: Path) -> bool:
    return suffix_of(path) in (*IMAGE_SUFFIXES, *DOCUMENT_SUFFIXES)


def is_clutter(name: str) -> bool:
    """What programs leave in a folder unasked."""
    return name.startswith((".", "~$")) or name in {"__MACOSX", "__pycache__", "Thumbs.db"}


def named_attachments(value: object, folder: Path, is_argument: bool) -> tuple[Attachment, ...]:
    """A path or a list of them, relative to `folder`. An argument may name any file."""
    named = [folder / name for name in _names(value, folder)]
    paths = [file for path in named for file in _files_in(path, None if is_argument else folder)]
    return attachments_at(list(dict.fromkeys(paths)))


def attachments_at(paths: Sequence[Path], root: Path | None = None) -> tuple[Attachment, ...]:
    """Named without the folders that they share, which may tell a judge whose they are."""
    if len(paths) > MAX_FILES:
        failure = f"are {len(paths):,} files, over the limit of {MAX_FILES:,}"
        return (Attachment("the attachments", failure=failure),)
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    folders = [*(path.parent for path in whole), *([root.absolute()] if root else [])]
    shared = os.path.commonpath(map(os.path.normpath, folders)) if paths else ""
    names = (printable(path.relative_to(shared).as_posix()) for path in whole)
    return tuple(map(_attachment, paths, names))


def failures(attachments: Sequence[Attachment]) -> Iterator[str]:
    for each in attachments:
        if each.failure:
            yield printable(f"{each.source or each.name}: {each.failure}")


def warn_of_unattached(fields: Mapping[str, object], warn: Callable[[str], None]) -> None:
    """`fields` are those that no judge sees."""
    for name, value in fields.items():
        first = value[0] if isinstance(value, list) and value else value
        is_short = isinstance(first, str) and len(first) < _LONGEST_NAME
        if is_short and is_figure_or_document(Path(str(first))):
            warn(f"{name!r} names a file that no judge sees; to show it, call it 'attachments'")


def require_near(path: Path, folder: Path) -> None:
    try:
        require_within(path, folder)
    except InputError as error:
        fix = "copy it in, or run from a folder that holds it"
        raise FieldError(printable(f"may not name {error}; {fix}")) from None


def _attachment(path: Path, name: str) -> Attachment:
    try:
        return file_attachment(path, name)
    except InputError as error:
        return Attachment(name, source=path, failure=str(error).removeprefix(f"{path}: "))


def _names(value: object, folder: Path) -> Iterator[str]:
    """A sheet's cell lists them as people type a list."""
    if isinstance(value, str) and not _exists(folder, value.strip()):
        value = [name.strip(_AROUND_A_NAME) for name in _SEPARATOR.split(value)]
    for each in value if isinstance(value, list) else [value or None]:
        name = each.get("path", each) if isinstance(each, dict) else each
        if is_blank(name):
            continue
        if not isinstance(name, str) or len(name) > _LONGEST_NAME or "://" in name:
            raise FieldError(f"an attachment must be the path of a file, not {excerpt(name)}")
        yield name.strip() if _exists(folder, name.strip()) else name.strip().replace("\\", "/")


def _exists(folder: Path, name: str) -> bool:
    return bool(name) and os.path.lexists(folder / name)


def _files_in(path: Path, bound: Path | None) -> Iterator[Path]:
    """A folder stands for all that is in it. An empty one stays, to be reported."""
    if bound:
        require_near(path, bound)
    found = []
    for parent, folders, files in os.walk(path) if os.path.isdir(path) else ():  # noqa: PTH112
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found += [Path(parent, name) for name in sorted([*files, *links]) if not is_clutter(name)]
    for file in found if bound else ():
        require_near(file, bound or path)
    yield from found or [path]
