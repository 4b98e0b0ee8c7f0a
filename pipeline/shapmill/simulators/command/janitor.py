"""Cleaning up after a process that is killed before it can do so itself."""

import os
import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from shapmill.simulators.command.workspace import remove_folder
from shapmill.store.portable import SCRATCH_PREFIX

# It leaves our process tree and session, so that what kills us misses it. When the pipe closes it
# kills the last process group that it was told of, and removes the folder.
_SCRIPT = """
trap '' TERM INT HUP
exec 3<&0
{
    while read -r line <&3; do group=$line; done
    [ -z "$group" ] || kill -s KILL -- "-$group"
    rm -rf -- "$1" || { sleep 1; chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }
} &
"""


class Janitor:
    def __init__(self, scratch: Path) -> None:
        theirs, self._pipe = os.pipe()
        subprocess.run(
            ["/bin/sh", "-c", _SCRIPT, "janitor", scratch],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            start_new_session=True,
            check=True,
        )
        os.close(theirs)

    def watch(self, group: int | None) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, f"{group or ''}\n".encode())

    def dismiss(self) -> None:
        os.close(self._pipe)


def scratch_folder(owner: object) -> tuple[Path, Janitor]:
    """A temporary folder that lasts no longer than `owner`, or this process."""
    scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX)).resolve()
    janitor = Janitor(scratch)
    weakref.finalize(owner, janitor.dismiss)
    weakref.finalize(owner, remove_folder, scratch)
    return scratch, janitor
