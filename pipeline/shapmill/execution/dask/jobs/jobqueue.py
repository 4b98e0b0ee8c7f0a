"""dask-jobqueue's job classes, imported without the library's side effect.

On import it makes Ctrl-C exit the program with status 0, or fails outside the main thread.
"""

from unittest.mock import patch

import distributed  # noqa: F401  (first, so that nothing else is imported under the patch)

with patch("signal.signal"):
    from dask_jobqueue import htcondor, local, lsf, moab, oar, pbs, sge, slurm
    from dask_jobqueue.core import Job

__all__ = ["Job", "htcondor", "local", "lsf", "moab", "oar", "pbs", "sge", "slurm"]
