"""The bundled examples, and each language's own writers, run for real."""

import shutil
import subprocess
from itertools import permutations
from math import inf, nan

import numpy as np
import pytest

import shapmill
from shapmill.simulators.command.outputs import read_outputs
from support.commands import write_files
from support.studies import shapmill as command_line
from support.studies import values

PROGRAMS = {"octave": "octave-cli", "r": "Rscript", "fortran": "gfortran", "julia": "julia"}
CHANGES = {"saving": (0.2, 0.28), "growth": (0.02, 0.005), "productivity": (1.0, 1.25)}


def require(language):
    if not shutil.which(PROGRAMS[language]):
        pytest.skip(f"{PROGRAMS[language]} is not installed")


def solow_output(switched):
    saving, growth, productivity = (pair[name in switched] for name, pair in CHANGES.items())
    return productivity ** (1 / 0.67) * (saving / (growth + 0.06)) ** (0.33 / 0.67)


def by_orderings(name):
    befores = [order[: order.index(name)] for order in permutations(CHANGES)]
    return np.mean([solow_output({*before, name}) - solow_output(before) for before in befores])


@pytest.mark.parametrize("language", PROGRAMS)
def test_the_example_matches_the_closed_form(folder, language):
    require(language)
    command_line("init", language, folder)
    study = folder / "study.toml"
    study.write_text(study.read_text().replace("replicates = 3", ""))
    result = shapmill.Study.from_file(study).run(workers=0)
    tolerance = 5e-3 if language == "r" else 1e-12  # that model is simulated
    np.testing.assert_allclose(values(result), list(map(by_orderings, CHANGES)), rtol=tolerance)


WRITERS = {
    "r": """
        x <- list(a = 1e-120, b = NA_real_, c = -Inf)
        jsonlite::write_json(x, "1", digits = NA)
        write.csv(x, "2"); write.csv2(x, "3"); write.table(x, "4"); write.csv(unlist(x), "5")
    """,
    "octave": """
        x = struct('a', 1e-120, 'b', NA, 'c', -Inf);
        f = fopen('1', 'w');
        fprintf(f, '{"a": %.17g, "b": %g, "c": [%g]}', x.a, x.b, x.c); fclose(f);
        f = fopen('2', 'w'); fprintf(f, 'a,b,c\\n'); fclose(f);
        dlmwrite('2', [x.a x.b x.c], '-append');
    """,
    "fortran": """
        use ieee_arithmetic
        real(8) :: x(3)
        x = [1d-120, ieee_value(1d0, ieee_quiet_nan), ieee_value(1d0, ieee_negative_inf)]
        open(11, file="1"); write(11, *) "a b c"; write(11, *) x
        open(12, file="2"); write(12, '(a, ",", d24.16)') "a", x(1), "b", x(2), "c", x(3)
        end
    """,
    "julia": """
        a, b, c = 1e-120, missing, -Inf
        write("1", "a,b,c\\n$a,$b,$c\\n")
        write("2", "{\\"a\\": $([a]), \\"b\\": $NaN, \\"c\\": $c}")
    """,
}
RUNS = {
    "r": ("write.R", "Rscript write.R"),
    "octave": ("write.m", "octave-cli --norc --no-history write.m"),
    "fortran": ("write.f90", "gfortran write.f90 && ./a.out"),
    "julia": ("write.jl", "julia --startup-file=no write.jl"),
}


@pytest.mark.parametrize("language", PROGRAMS)
def test_odd_numbers_as_the_language_writes_them(folder, language):
    require(language)
    file, line = RUNS[language]
    subprocess.run(line, shell=True, check=True, cwd=write_files(folder, {file: WRITERS[language]}))
    written = list(folder.glob("[1-9]"))
    assert len(written) >= 2
    for file in written:
        np.testing.assert_equal(read_outputs(file, file.name), {"a": 1e-120, "b": nan, "c": -inf})
