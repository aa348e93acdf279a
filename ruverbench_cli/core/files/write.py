"""Writes that leave a whole file, or whole lines, whenever the process dies."""

import logging
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, Literal

import filelock
import orjson

from ruverbench_cli.core.errors import StorageError
from ruverbench_cli.core.files.text import MAX_RECORD_BYTES, PACKED_STARTS

log = logging.getLogger(__name__)

_NEW_FILE_MODE = 0o666


@contextmanager
def replacing(path: Path, private_as: Path | None = None) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the result into place only when it is complete.

    A replaced file keeps its permissions. `private_as` is a file whose content this one holds.
    """
    # Unlike `resolve`, this takes a loop of links in every version of Python.
    target = Path(os.path.realpath(path))
    partial = target.parent / f".{target.name}.{os.getpid()}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            # Moving a file over /dev/stdout would replace the device.
            with path.open("wb") as file:
                yield file
            return
        old = target.stat() if target.exists() else None
        # One that a killed process left behind would keep its own mode.
        partial.unlink(missing_ok=True)
        first_mode = old.st_mode & stat.S_IRWXU if old else _NEW_FILE_MODE
        with _open(partial, "xb", first_mode & _allowed_by(private_as)) as file:
            if old:
                _take_permissions(partial, old, _allowed_by(private_as))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_file(path: Path, content: str | bytes, private_as: Path | None = None) -> None:
    with replacing(path, private_as) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def keep_private(path: Path, private_as: Path | None) -> None:
    """Close a file or folder to those who may not read, or write, the file `private_as`."""
    # Only its owner can, and some file systems have no modes.
    with suppress(OSError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if (narrowed := mode & _allowed_by(private_as)) != mode:
            path.chmod(narrowed)


def _allowed_by(source: Path | None) -> int:
    """A mask for modes. Whoever may read `source` may also enter a folder."""
    mode = source.stat().st_mode if source and source.exists() else 0o777
    return 0o7700 | mode & 0o066 | (mode & 0o044) >> 2


def _open(path: Path, how: Literal["xb", "a+b"], mode: int, buffering: int = -1) -> BinaryIO:
    """A new file has `mode` from the start: whoever opens it before a `chmod` can go on reading."""
    return open(path, how, buffering, opener=lambda name, flags: os.open(name, flags, mode))


def _take_permissions(path: Path, old: os.stat_result, allowed: int) -> None:
    new, mode = path.stat(), stat.S_IMODE(old.st_mode) & allowed
    if new.st_gid != old.st_gid:
        try:
            os.chown(path, -1, old.st_gid)
        except OSError:
            # Another group gets no more than everyone does.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):
        path.chmod(mode)
        if new.st_uid != old.st_uid:
            os.chown(path, old.st_uid, -1)


def spare_name(path: Path, mark: bytes) -> Path:
    """For a name that the user did not give: it, or the next that would replace no file of theirs.

    Our own files hold `mark`.
    """
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    spare = next(name for name in names if not os.path.lexists(name) or _holds(name, mark))
    if spare != path:
        log.warning("%s may be your own file, so it is kept. Delete it to free its name.", path)
    return spare


def _holds(path: Path, mark: bytes) -> bool:
    try:
        return path.is_file() and mark in path.read_bytes()
    except OSError:
        return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of `path`. The system frees the lock even after `kill -9`."""
    target = path.resolve()
    try:
        if path.exists() and not path.is_file():
            raise StorageError(f"{path}: is not a regular file; name a file to write")
        lock = filelock.FileLock(
            target.with_name(f".{target.name}.lock"), blocking=False, thread_local=False
        )
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(
            f"{path}: another ruverbench process is writing to it; "
            "wait for that one, or choose another --out"
        ) from None
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def is_torn(last_line: bytes, line_start: bytes) -> bool:
    """Whether an unterminated line is one of ours that was cut short by a crash or a full disk."""
    is_ours = last_line.startswith(line_start) or line_start.startswith(last_line)
    if not is_ours or b"\r" in last_line:
        return False
    try:
        orjson.loads(last_line)
    except orjson.JSONDecodeError:
        return bool(last_line)
    return False


def has_torn_end(path: Path, line_start: bytes) -> bool:
    with path.open("rb") as file:
        return is_torn(_unterminated_line(file), line_start)


def _unterminated_line(file: BinaryIO) -> bytes:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 1))
    if file.read(1) in {b"", b"\n"}:
        return b""
    file.seek(max(0, size - MAX_RECORD_BYTES))
    return file.read().rpartition(b"\n")[2]


class Appender:
    """Appends JSON lines with one system call, so each is stored before the next call is sent."""

    def __init__(self, path: Path, line_start: bytes, private_as: Path | None = None) -> None:
        """`private_as` is a file whose content this one holds."""
        self.path = path
        self._line_start, self._private_as = line_start, private_as
        self._file: BinaryIO | None = None

    def open(self) -> BinaryIO:
        """Call this only once the file has been read and found to be of the right kind."""
        if self._file is None:
            with self._reporting_errors():
                mode = _NEW_FILE_MODE & _allowed_by(self._private_as)
                self._file = _open(self.path, "a+b", mode, buffering=0)
                keep_private(self.path, self._private_as)
                self._file.seek(0)
                if self._file.read(4).startswith(PACKED_STARTS):
                    self.close()
                    raise StorageError(f"{self.path}: is compressed; unpack it to add to it")
                self._end_last_line(self._file)
        return self._file

    def append(self, lines: Iterable[object]) -> None:
        data = b"".join(orjson.dumps(line) + b"\n" for line in lines)
        file = self.open()
        with self._reporting_errors():
            while data:
                data = data[file.write(data) :]

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError), self._file as file:
                os.fsync(file.fileno())
            self._file = None

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Reopening drops a partial line, which a later append would otherwise run into.
            self.close()
            raise StorageError(
                f"{self.path}: cannot be written: {error.strerror}. "
                "What it holds is safe; fix the cause and run the same command to resume."
            ) from None

    def _end_last_line(self, file: BinaryIO) -> None:
        last_line = _unterminated_line(file)
        if is_torn(last_line, self._line_start):
            log.info("%s: removed a last line that was only partly written", self.path)
            file.truncate(file.tell() - len(last_line))
        elif last_line:
            file.write(b"\n")
