"""Writes that leave a whole file, or whole lines, whenever the process dies."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock
import orjson

from ruverbench_cli.core.errors import StorageError
from ruverbench_cli.core.files.text import MAX_RECORD_BYTES, PACKED_STARTS

log = logging.getLogger(__name__)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the result into place only when it is complete."""
    partial = path.parent / f".{path.name}.{os.getpid()}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            # Moving a file over /dev/stdout would replace the device.
            with path.open("wb") as file:
                yield file
            return
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path.resolve())
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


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

    def __init__(self, path: Path, line_start: bytes) -> None:
        self.path = path
        self._line_start = line_start
        self._file: BinaryIO | None = None

    def open(self) -> BinaryIO:
        """Call this only once the file has been read and found to be of the right kind."""
        if self._file is None:
            with self._reporting_errors():
                self._file = self.path.open("a+b", buffering=0)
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
