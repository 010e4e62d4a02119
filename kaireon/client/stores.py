"""Where tracked outcomes wait: in memory, or in a spool that processes share.

A spool has a file for each outcome, which is written under another name and then renamed, as in a maildir.
So `track` takes no lock, a fork inherits no open database, and a kill leaves no half of an outcome.
"""

import errno
import hashlib
import itertools
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .forks import PerProcess

if sys.platform != "win32":
    import fcntl

_MEMORY_BYTES = 32_000_000
_NAME = re.compile(r"\d{20}-\d{12}-[0-9a-f]{8}\.(json|part)")
_FOLDERS = "-".join(["[0-9a-f]" * 12] * 2)
_ABANDONED_SECONDS = 3600
_serials = itertools.count()
_thread_locks = PerProcess(dict[Path, threading.Lock])


def new_name() -> str:
    """A unique name. Names sort in the order in which they were made."""
    return f"{time.time_ns():020}-{next(_serials):012}-{os.urandom(4).hex()}.json"


def name_bound(seconds_ago: float = 0) -> str:
    """Sorts after every name that had been made by then."""
    return f"{time.time_ns() - int(seconds_ago * 1e9):020}~"


class Memory:
    def __init__(self, limit: int) -> None:
        self._limit, self._bytes, self._lock = limit, 0, threading.RLock()
        self._outcomes: dict[str, bytes] = {}

    def __len__(self) -> int:
        return len(self._outcomes)

    def put(self, name: str, data: bytes) -> bool:
        with self._lock:
            if len(self) >= self._limit or self._bytes + len(data) > _MEMORY_BYTES:
                return False
            self._outcomes[name] = data
            self._bytes += len(data)
            return True

    def names(self) -> list[str]:
        with self._lock:
            return list(self._outcomes)

    def read(self, name: str) -> bytes | None:
        return self._outcomes[name]

    def remove(self, name: str) -> None:
        with self._lock:
            self._bytes -= len(self._outcomes.pop(name))


class Spool:
    """The outcomes of one URL and key, in a folder of their own inside the user's."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self._limit = folder, limit
        #: The files at the latest listing, and this process's changes since.
        self.count, self.counted_at = 0, -float("inf")
        self._undeletable: set[str] = set()

    @staticmethod
    def folder_for(root: str | os.PathLike[str], url: str, key: str) -> Path:
        name = "-".join(hashlib.sha256(part.encode()).hexdigest()[:12] for part in (url, key))
        return Path(root).expanduser().absolute() / name

    def neighbours(self) -> list[Path]:
        """The folders of other URLs and keys."""
        return [each for each in self.folder.parent.glob(_FOLDERS) if each != self.folder]

    def has_url_of(self, other: "Spool") -> bool:
        return self.folder.name.partition("-")[0] == other.folder.name.partition("-")[0]

    def put(self, name: str, data: bytes) -> None:
        if self.count >= self._limit:
            raise OSError(f"It is full, with {self.count} outcomes.")
        path = f"{self.folder}/{name}"
        part = path.removesuffix("json") + "part"
        try:
            with open(part, "wb", opener=self._open) as file:
                file.write(data)
            os.rename(part, path)
        except OSError:
            with suppress(OSError):
                os.unlink(part)
            raise
        self.count += 1

    def _open(self, path: str, flags: int) -> int:
        try:
            return os.open(path, flags, 0o600)
        except FileNotFoundError:
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.folder.mkdir(0o700, exist_ok=True)
            return os.open(path, flags, 0o600)

    def names(self) -> list[str]:
        began = name_bound()
        try:
            found = set(filter(_NAME.fullmatch, os.listdir(self.folder))) - self._undeletable
        except FileNotFoundError:
            found = set()
        ended, abandoned = name_bound(), name_bound(_ABANDONED_SECONDS)
        for name in found:
            if name.endswith("part") and name < abandoned:  # its writer was killed
                self.remove(name)
        names = [name for name in found if name.endswith("json")]
        self.count, self.counted_at = len(names), time.monotonic()
        # Of the files made during a listing, it may show a refund and miss the purchase before it.
        return [name for name in names if not began < name < ended]

    def read(self, name: str) -> bytes | None:
        """None if another client has delivered it."""
        with suppress(FileNotFoundError), open(f"{self.folder}/{name}", "rb") as file:
            return file.read()
        return None

    def remove(self, name: str) -> None:
        try:
            with suppress(FileNotFoundError):
                os.unlink(f"{self.folder}/{name}")
        except OSError:
            self._undeletable.add(name)
        self.count -= 1

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """False while another client is delivering. That only saves work: a second copy never counts."""
        with ExitStack() as held:
            among_threads = _thread_locks.get().setdefault(self.folder, threading.Lock())
            if is_ours := among_threads.acquire(blocking=False):
                held.callback(among_threads.release)
                is_ours = self._lock_among_processes(held)
            yield is_ours

    def _lock_among_processes(self, held: ExitStack) -> bool:
        if sys.platform != "win32":
            with suppress(OSError):  # a spool must drain even where no lock can be made
                file = self._open(f"{self.folder}/lock", os.O_WRONLY | os.O_CREAT)
                held.callback(os.close, file)
                try:
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, no fork inherits it
                except OSError as error:
                    return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True


Store = Memory | Spool
