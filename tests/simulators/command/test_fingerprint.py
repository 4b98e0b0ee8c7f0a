"""A command depends on the files that it reads, in whatever language, and on no others."""

import shutil
import sys
from typing import NamedTuple

import pytest

import shapmill
from support.commands import SETS, shell_study, write_files
from support.studies import values

BYSTANDERS = dict.fromkeys(
    ["run.log", "notes.txt", "plot.R", "draw.m", "plot.py", "plot.sh", "plot.f90"], "x = 11\n"
)
ARGUMENTS = ["{outputs}", "{a}", "{b}"]


class Model(NamedTuple):
    """It gives b, plus a times the sum of an 11 in each file. `remark` starts a comment."""

    program: str
    keys: dict[str, object]
    remark: str
    files: dict[str, str]


DATA = {"data/k.txt": "11\n"}
MODELS = {
    "shell": Model(
        "sh",
        {"command": ["./run", *ARGUMENTS]},
        "#",
        DATA
        | {
            "run": '#!/bin/sh\n# see plot.sh\nexec sh model.sh "$@" 11 > run.log\n',
            "model.sh": ". lib/a.sh\n"
            'echo $(($2 * (11 + $4 + A + B + C + $(cat data/k.txt)) + $3)) > "$1"\n',
            "lib/a.sh": '. lib/deep/b.sh; . "../common/my c.sh"; A=11\n',
            "lib/deep/b.sh": "B=11\n",
            "../common/my c.sh": "C=11\n",
        },
    ),
    "python": Model(
        sys.executable,
        {"command": [sys.executable, "model.py", *ARGUMENTS]},
        "#",
        DATA
        | {
            "model.py": "import sys, tools.a\n"
            "k = 11 + tools.a.A + sum(int(open(f).read()) for f in ('data/k.txt', '../k.txt'))\n"
            "print(k * int(sys.argv[2]) + int(sys.argv[3]), file=open(sys.argv[1], 'w'))\n",
            "tools/a.py": "from .deep import b\nA = 11 + b.B\n",
            "tools/deep/b.py": "B = 11\n",
            "../k.txt": "11\n",
        },
    ),
    "python -m": Model(
        sys.executable,
        {"command": [sys.executable, "-m", "model", *ARGUMENTS]},
        "#",
        {
            "model/__main__.py": "from . import a\nfrom sys import argv\n"
            "print((11 + a.A) * int(argv[2]) + int(argv[3]), file=open(argv[1], 'w'))\n",
            "model/a.py": "A = 11\n",
        },
    ),
    "r": Model(
        "Rscript",
        {"command": ["Rscript", "model.R", *ARGUMENTS, "--config=setup.yml"]},
        "#",
        {
            "model.R": "# see plot.R\nsource(file.path('lib', 'a.R'))\n"
            "invisible(lapply(dir('R', full.names = TRUE), source))\nx <- commandArgs(TRUE)\n"
            "k <- 11 + A + B + C + scan(sub('--config=', '', x[4]), quiet = TRUE)\n"
            "cat(k * as.numeric(x[2]) + as.numeric(x[3]), file = x[1])\n",
            "lib/a.R": "source('../common/my b.R'); A <- 11; cat('done', file = 'run.log')\n",
            "../common/my b.R": "B <- 11\n",
            "R/c.R": "C <- 11\n",
            "setup.yml": "11\n",
        },
    ),
    "octave": Model(
        "octave-cli",
        {"command": ["octave-cli", "--norc", "--no-history", "model.m", *ARGUMENTS]},
        "%",
        DATA
        | {
            "model.m": "% draw(x)\nx = argv(); k = 11 + solve() + load('data/k.txt');\n"
            "dlmwrite(x{1}, k * str2double(x{2}) + str2double(x{3}));\n",
            "solve.m": "function y = solve()\n  y = 11 + tools.step();\nend\n",
            "+tools/step.m": "function y = step()\n  y = 11;\nend\n",
        },
    ),
    "fortran": Model(
        "gfortran",
        {
            "command": ["./model", "{outputs}"],
            "build": ["gfortran", "model.f90", "-o", "model"],
            "template": "in.txt",
        },
        "!",
        DATA
        | {
            "model.f90": "integer :: a, b, c, k\ncharacter(999) :: path\ninclude 'grid.inc'\n"
            "open(21, file='in.txt'); read(21, *) a, b, c\n"
            "open(22, file='data/k.txt'); read(22, *) k\ncall get_command_argument(1, path)\n"
            "open(23, file=path); write(23, *) a * (11 + grid + c + k) + b\nend\n",
            "grid.inc": "integer, parameter :: grid = 11\n",
            "in.txt": "{a} {b} 11\n",
        },
    ),
}
SOURCES = (".sh", ".py", ".R", ".m", ".f90")


@pytest.fixture(params=MODELS)
def model(request, folder):
    """With a finished store."""
    model = MODELS[request.param]
    if not shutil.which(model.program):
        pytest.skip(f"{model.program} is not installed")
    keys = "".join(f"{key} = {value!r}\n" for key, value in model.keys.items())
    write_files(folder, BYSTANDERS | model.files | {"study.toml": f"[simulator]\n{keys}{SETS}"})
    if "run" in model.files:
        (folder / "run").chmod(0o755)
    assert values(run(folder)) == [11 * len(model.files), 1]
    return model


def run(folder, **options):
    study = shapmill.Study.from_file(folder / "study.toml")
    return study.run(folder / "s.zarr", workers=0, **options)


def test_an_edit_to_a_file_that_is_read_is_refused(folder, model):
    """By name, since a finished store of slow simulations gets no rerun that could catch it."""
    for name, text in model.files.items():
        (folder / name).write_text(text.replace("11", "12"))
        with pytest.raises(shapmill.InputError) as refusal:
            run(folder)
        # A folder beside the study's is followed as a whole.
        assert ("common" if "common" in name else name.removeprefix("../")) in str(refusal.value)
        with pytest.raises(shapmill.InputError, match="no longer gives the stored results"):
            run(folder, accept_changes=True)
        (folder / name).write_text(text)
    assert values(run(folder)) == [11 * len(model.files), 1]


def test_bystanders_and_comments_are_no_change(folder, model):
    write_files(folder, dict.fromkeys([*BYSTANDERS, "../bystander.txt"], "x = 12\n"))
    for name, text in model.files.items():
        if name.endswith(SOURCES):
            (folder / name).write_text(f"{model.remark} A remark.\n{text}")
    result = run(folder)
    assert values(result) == [11 * len(model.files), 1] and not result.to_dict()["notes"]


def test_a_resume_notices_edits_but_not_logs_or_a_move(folder, tmp_path):
    write_files(folder, {"lib.sh": ""})
    shell_study(folder, ". ./lib.sh; echo >> run.log").run(folder / "s.zarr", workers=0)
    moved = write_files(folder.rename(tmp_path / "moved"), {"run.log": "by hand"})

    def resume():
        return shapmill.Study.from_file(moved / "study.toml").run(moved / "s.zarr", workers=0)

    assert resume().simulations == 4
    write_files(moved, {"lib.sh": "x=1"})
    with pytest.raises(shapmill.InputError, match=r"the file lib\.sh has changed"):
        resume()
    write_files(moved, {"study.toml": (moved / "study.toml").read_text().replace("'sh'", "'bash'")})
    with pytest.raises(shapmill.InputError, match="the command has changed"):
        resume()
