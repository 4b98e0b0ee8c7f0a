"""Calling a batch system's commands."""

import asyncio
import getpass
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import psutil

from shapmill.execution.dask.jobs.jobqueue import Job
from shapmill.execution.dask.jobs.kinds import KINDS, LOCAL

_COMMAND_SECONDS = 120
_NAME_LETTERS = 10  # that every listing shows


class RejectedError(Exception):
    """The batch system's own words on a job that it did not take."""


class Listed(NamedTuple):
    state: str = ""
    reason: str = ""
    is_over: bool = False
    was_cancelled: bool = False


class BatchSystem:
    def __init__(self, kind_name: str, job_name: str, cancel_command: str | None = None) -> None:
        self._kind, self._is_local = KINDS[kind_name], kind_name == LOCAL
        self._job_name = job_name
        self._cancel_command = cancel_command or self._kind.job_class.cancel_command

    def submit(self, job: Job) -> str:
        # The command inherits the mask, so Ctrl-C cannot end it between queueing and answering.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [] if self._is_local else [signal.SIGINT])
        try:
            asyncio.run(asyncio.wait_for(job.start(), _COMMAND_SECONDS))
        except TimeoutError as error:
            raise RejectedError(f"No answer came within {_COMMAND_SECONDS} s.") from error
        except OSError as error:
            raise RejectedError(
                f"Cannot run {error.filename}: {error.strerror}. Start the run on a machine "
                "from which jobs can be submitted."
            ) from error
        except (RuntimeError, ValueError) as error:
            said = str(error).split("stdout:\n")[-1].replace("stderr:\n", "")
            raise RejectedError(said.strip()) from error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return str(job.job_id)

    def cancel(self, numbers: Collection[str]) -> None:
        if self._is_local:
            for number in self._local_jobs().keys() & set(numbers):
                with suppress(ProcessLookupError):
                    os.killpg(int(number), signal.SIGTERM)
        elif numbers:
            _output([*shlex.split(self._cancel_command), *numbers])  # fails for jobs already gone

    def listing(self) -> dict[str, Listed] | None:
        """The user's jobs of our name, by number. None if the batch system will not say."""
        if self._is_local:
            return self._local_jobs()
        words = {"user": getpass.getuser(), "name": self._job_name}
        command = [word.format_map(words) for word in self._kind.listing_command]
        if not command or (output := _output(command)) is None:
            return None
        found = {}
        for match in re.finditer(self._kind.listing_pattern, output, re.MULTILINE):
            fields = {"name": self._job_name, "state": "", "reason": ""} | match.groupdict()
            if fields["name"][:_NAME_LETTERS] == self._job_name[:_NAME_LETTERS]:
                was_cancelled = fields["state"] in self._kind.cancelled_states
                is_over = was_cancelled or fields["state"] in self._kind.ended_states
                reason = "" if fields["reason"] in ("None", "undefined") else fields["reason"]
                found[fields["id"]] = Listed(fields["state"], reason, is_over, was_cancelled)
        return found

    def _local_jobs(self) -> dict[str, Listed]:
        every = psutil.process_iter(["cmdline"])
        return {
            str(process.pid): Listed()
            for process in every
            if (process.info["cmdline"] or [])[3:] == [self._job_name]
        }


def _output(command: list[str]) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_COMMAND_SECONDS,
            errors="replace",
            start_new_session=True,
        ).stdout
    return None
