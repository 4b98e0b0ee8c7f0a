"""The environment variables that could bear on a result."""

import os
import re

from shapmill.simulators.observation.contents import MISSING, short_digest

# What tells one login, terminal, job or worker from the next.
_OF_THE_SESSION = re.compile(
    r"_|PWD|OLDPWD|SHLVL|HOST(NAME)?|TE?MP(DIR)?|DISPLAY|WINDOW(ID)?|STY|COLUMNS|LINES|PS\d|MAIL"
    r"|(COLOR)?TERM|LS_COLORS|ENVIRONMENT|INVOCATION_ID|JOURNAL_STREAM|SECURITYSESSIONID"
    r"|CUDA_VISIBLE_DEVICES|VECLIB_MAXIMUM_THREADS|MALLOC_TRIM_THRESHOLD_|\w+_NUM_THREADS"
    r"|(SSH|XDG|DBUS|TMUX|TERM|ITERM|GNOME|KONSOLE|KITTY|WT|WSL|VSCODE|JPY|PYTEST|BASH_FUNC|GPG"
    r"|SLURMD?|SRUN|PBS|LSB|LSF|SGE|JOB|OAR|_CONDOR|KRB5|DASK|SHAPMILL)(_.*|CCNAME)?"
)
# Not even a digest of these may reach a store, which others will read.
_SECRET = re.compile(
    r"^\w*(TOKEN|SECRET|PASSW|CREDENTIAL|(PASS|_PWD|KEY|AUTH)=)|://[^/\s]*@", re.IGNORECASE
)


def is_relevant(name: str) -> bool:
    secret = _SECRET.search(f"{name}={os.environ.get(name, '')}")
    return not (secret or _OF_THE_SESSION.fullmatch(name))


def environment_digests() -> dict[str, str]:
    return {name: variable_digest(name) for name in os.environ if is_relevant(name)}


def variable_digest(name: str) -> str:
    return short_digest(os.environ[name])[:8] if name in os.environ else MISSING
