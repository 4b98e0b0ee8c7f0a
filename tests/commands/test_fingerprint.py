import sys

import pytest

import shapmill
from commands.scripts import shell_study, write_files
from shapmill.api.simulators import build_simulator

BYSTANDERS = dict.fromkeys(
    ["run.log", "results.csv", "notes.txt", "plot.R", "plot.m", "plot.py"], ""
)
MODELS = {
    "r": (
        ["Rscript", "model.R", "--log", "run.log", "--config=setup.yml"],
        {
            "model.R": "# see plot.R\nsource(file.path('lib', 'a.R'))\nlapply(dir('R'), source)",
            "lib/a.R": 'source("../common/my b.R"); write.csv(x, "results.csv")',
            "../common/my b.R": "",
            "R/c.R": "",
            "setup.yml": "",
        },
    ),
    "matlab": (
        ["matlab", "-batch", "model('{params}')"],
        {"model.m": "% plot(x)\ny = solve(1);", "solve.m": "tools.step(2)", "+tools/step.m": ""},
    ),
    "julia": (
        ["julia", "model.jl"],
        {"model.jl": 'include("src/a.jl")', "src/a.jl": 'include("b.jl")', "src/b.jl": ""},
    ),
    "stata": (
        ["stata", "-b", "do", "model"],
        {"model.do": "do clean\nsolve y", "clean.do": "", "solve.ado": ""},
    ),
    "python": ([sys.executable, "model.py"], {"model.py": "import tools.a", "tools/a.py": ""}),
    "python -m": (
        [sys.executable, "-m", "model"],
        {"model/__main__.py": "from . import a", "model/a.py": ""},
    ),
    "shell": (
        ["./run"],
        {"run": "#!/bin/sh\n/bin/sh x.sh; bin/solve > run.log", "x.sh": "", "bin/solve": "\0"},
    ),
}


def fingerprinted(folder, **keys):
    fingerprint = build_simulator({"outputs": "results.csv"} | keys, folder).fingerprint()
    return {key.removeprefix("file ") for key in fingerprint} - {"command"}


@pytest.mark.parametrize("language", MODELS)
def test_the_files_that_a_command_runs_and_no_others(folder, language):
    command, files = MODELS[language]
    write_files(folder, BYSTANDERS | files)
    for name in files.keys() & {"run", "bin/solve"}:
        (folder / name).chmod(0o755)
    assert fingerprinted(folder, command=[*command, "results.csv"]) == set(files)


def test_a_build_counts_its_sources_and_the_template(folder):
    files = {"model.f90": "include 'grid.inc'", "grid.inc": "", "in.nml": ""}
    write_files(folder, files | {"model": "\0"})
    build = ["gfortran", "model.f90", "-o", "model"]
    assert fingerprinted(folder, command=["./model"], build=build, template="in.nml") == set(files)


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
