"""A run's private folder on the shared file system: its keys, its logs and its jobs' numbers."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from distributed import Security

from shapmill.core.errors import InputError
from shapmill.simulators.child.channel import tail
from shapmill.store.files import STUDY
from shapmill.store.lock import WriterLock, current_writer

PREFIX = ".shapmill-jobs-"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    log_folder: Path | None = None  # where logs are to outlive the run

    @property
    def certificate(self) -> Path:
        return self.path / "certificate.pem"

    @property
    def key(self) -> Path:
        return self.path / "key.pem"

    @property
    def ledger(self) -> Path:
        """The kind of batch system, the jobs' name, then each job's number: one to a line."""
        return self.path / "jobs"

    def log(self, job: str) -> Path:
        run = self.path.name.removeprefix(PREFIX)
        return (self.log_folder or self.path) / f"shapmill-{run}-{job}.log"

    def exit_status(self, job: str) -> Path:
        return self.path / f"{job}.exit"

    def end_of_log(self, job: str) -> str:
        with suppress(OSError), self.log(job).open("rb") as log:
            return tail(log.fileno()).strip()
        return ""

    def write_keys(self, security: Security) -> None:
        keys = security.get_tls_config_for_role("worker")
        for path, text in ((self.certificate, keys["cert"]), (self.key, keys["key"])):
            path.touch(mode=0o600)
            path.write_text(text)

    def note(self, *lines: str) -> None:
        with self.ledger.open("a") as ledger:
            ledger.writelines(f"{line}\n" for line in lines)

    def remove(self) -> None:
        """Under another name, since a job that is ending may be about to write its exit status."""
        doomed = self.path
        with suppress(OSError):
            doomed = self.path.rename(f"{self.path}-over")
        shutil.rmtree(doomed, ignore_errors=True)


@contextmanager
def run_folder(parent: Path, log_folder: Path | None) -> Iterator[RunFolder]:
    """Held under the same lock as a store, which tells a live run's folder from a dead one's."""
    try:
        for needed in filter(None, (parent, log_folder)):
            needed.mkdir(parents=True, exist_ok=True)
        folder = RunFolder(Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)), log_folder)
    except OSError as error:
        raise InputError(
            f"Cannot create {error.filename}: {error.strerror}. Set shared_temp_directory and "
            "log_directory in [cluster] to folders that both you and the jobs can write to."
        ) from error
    try:
        with _held(folder.path):
            yield folder
    finally:
        folder.remove()


@contextmanager
def _held(path: Path) -> Iterator[None]:
    (path / STUDY).mkdir()
    lock = WriterLock(path)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.release()


def abandoned_folders(parent: Path) -> Iterator[RunFolder]:
    for folder in map(RunFolder, parent.glob(f"{PREFIX}*")):
        with suppress(OSError):  # another user's, or just removed
            if folder.ledger.stat().st_uid == os.getuid() and not current_writer(folder.path):
                yield folder
