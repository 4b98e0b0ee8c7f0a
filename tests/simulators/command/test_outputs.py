from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapmill.simulators.command.numerals import number
from shapmill.simulators.command.outputs import read_outputs
from shapmill.simulators.returns import BadOutputError, flatten

BOTH = {"gini": 0.41, "gdp": 1.2}
UNDEFINED = {"gini": nan, "gdp": 1.2}
READABLE = [
    ('{"gini": 0.41, "gdp": 1.2}', BOTH),
    ('{"gini":[0.41],"gdp":[[1.2]]}', BOTH),
    ('[{"gini":0.41,"gdp":1.2,"_row":"a"}]', BOTH),
    ('\ufeff { "gini": .41, "gdp":  0.12D+01 }\r\n', BOTH),
    ('{"gini":["NA"],"gdp":[1.2]}', UNDEFINED),
    *(
        (f'{{"gini":{word},"gdp":1.2}}', UNDEFINED)
        for word in ("null", "NaN", "NA", "-nan", "[]", "{}")
    ),
    ('{"up":Inf,"down":"-Inf","Inf, NA":-Infinity}', {"up": inf, "down": -inf, "Inf, NA": -inf}),
    ('{"path":[1,"NA",null]}', {"path[0]": 1, "path[1]": nan, "path[2]": nan}),
    ('[{"y":1},{},{"y":3}]', {"y[0]": 1, "y[1]": nan, "y[2]": 3}),
    ('{"firms":{"entry":[2]},"converged":true}', {"firms.entry": 2, "converged": 1}),
    ('{"gini": [0.41, ], "gdp": 1.2,\n}', BOTH),
    ("gini,gdp\n0.41,1.2\n,\n,\n", BOTH),
    ("gini,gdp\nn/a,1.2\n", UNDEFINED),
    ("[0.41]", {"output": 0.41}),
    ("  0.41000000000000000     \n", {"output": 0.41}),
    ("NaN\n", {"output": nan}),
    ("1\n2\n", {"output[0]": 1, "output[1]": 2}),
    ("1,2\n", {"output[0]": 1, "output[1]": 2}),
    ("gini,gdp\n0.41,1.2", BOTH),
    ("gini,gdp,\r\n0.41,1.2,\r\n\r\n", BOTH),
    ("# Created by Octave\ngini\tgdp\n0.41\t1.2\n", BOTH),
    ('"","gini","gdp"\n"1",0.41,1.2\n', BOTH),
    ('"","gini","gdp"\n"mean",0.41,1.2\n', BOTH),
    ('"gini","gdp"\n"1",0.41,1.2\n', BOTH),
    ('"gini" "gdp"\n"1" 0.41 1.2\n', BOTH),
    ('"";"gini";"gdp"\n"1";0,41;1,2\n', BOTH),
    (",gini,gdp\n0,0.41,1.2\n", BOTH),
    ('"","gini"\n"1",0.41\n', {"gini": 0.41}),
    ("gini\n0.41\n", {"gini": 0.41}),
    ("real gdp\n1.2\n", {"real gdp": 1.2}),
    ("gini,gdp\n,1.2\n", UNDEFINED),
    ("gini,gdp\n,\n", {"gini": nan, "gdp": nan}),
    ("gini\n\n", {"gini": nan}),
    ("gini\nNA\n", {"gini": nan}),
    ("y\n1\n\n3\n", {"y[0]": 1, "y[1]": nan, "y[2]": 3}),
    ("gdp,inf\n1.2,0.02\n", {"gdp": 1.2, "inf": 0.02}),
    ("inf,0.02\ngdp,1.2\n", {"inf": 0.02, "gdp": 1.2}),
    ("gini,0.41\ngdp,1.2\n", BOTH),
    ("name,value\ngini,0.41\ngdp,1.2\n", BOTH),
    ("name,value\ngini,0.41\n", {"gini": 0.41}),
    ('"","x"\n"gini",0.41\n"gdp",1.2\n', BOTH),
    ('"","name","value"\n"1","gini",0.41\n"2","gdp",1.2\n', BOTH),
    (" gini   4.1D-01\n gdp    0.12E+001\n", BOTH),
    ("gini = 0.41\ngdp = 1.2\n", BOTH),
    *((f"gini,{word}\ngdp,1.2\n", UNDEFINED) for word in ("NA", "NaN", "", ".", "missing")),
    ("gini,\n", {"gini": nan}),
    ("tiny, 0.1-119\nhuge, +Infinity\n", {"tiny": 1e-120, "huge": inf}),
    ("gini,0.41\npath,1,2\n", {"gini": 0.41, "path[0]": 1, "path[1]": 2}),
    ("y,c\n1,3\n2,4\n", {"y[0]": 1, "y[1]": 2, "c[0]": 3, "c[1]": 4}),
    ("zone,y,c\nN,1,3\nS,2,4\n", {"y[N]": 1, "y[S]": 2, "c[N]": 3, "c[S]": 4}),
]
UNREADABLE = [
    ("", "empty"),
    ("{}", "no outputs"),
    ('{"gini": 0.41,\n "gdp": 1', "Line 2 is not valid JSON"),
    ('{"gini": 1, "gini": 2}', "'gini' twice"),
    ('{"status": "ok"}', "'status' is 'ok'"),
    ("status,message\nfailed,no root\n", "must be a real number"),
    ("y,c\n1,3\n2,failed\n", "Line 3 has 'failed', which is not a number"),
    ("gdp,1\npath,failed,2\n", "Line 2 has 'failed'"),
    ('{"gdp": 1,\n"path": [1,\n"failed"]}', "Line 3 has 'failed'"),
    ('[{"y": 1, "c": 2},\n{"y": 2, "c": "failed"}]', "Line 2 has 'failed'"),
    ('{"gdp": 1, "path": [[1, 2], [3, 4, 5]]}', "'path' is"),
    *(
        (text.replace("X", spoilt), "Line 2 has .*, which is not a number")
        for text in ('{"gdp": 1,\n"y": "X"}', 'gdp,1\ny,"X"\n', 'gdp,y\n1,"X"\n')
        for spoilt in ("****", "1,234", "0,41", "1+2i", "(1.,2.)", "#DIV/0!", "1.2x", "-nan(ind)")
    ),
    ("gini,gdp\n#DIV/0!,1.2\n", "not a number"),
    ("gini,gdp\n", "no numbers"),
    ("gini\n0,41\n", "Line 2 has 2 fields"),
    ("gini,0,41\ngdp,1,2\ngini,1,3\n", "'gini' twice"),
    ('gini,gdp\n0.41,"1,234"\n', "'1,234', which is not a number"),
    ("gini,0.41\ngdp,*****\n", "Widen the Fortran format"),
    ("gini,gdp\n0.41,1.2\ngini,gdp\n0.4,1.1\n", "Line 2"),
    ("gini,gdp\n*****,1.2\n", "Widen the Fortran format"),
    ("gini,gdp\n0.41+0.2i,1.2\n", "not a number"),
    ("gini,gdp\n0.41\n", "Line 2 has 1 field"),
    ("MATLAB 5.0 MAT-file\0", "not UTF-8 text"),
]


def read(folder, text):
    (folder / "out").write_bytes(text.encode())
    layout, values, _ = flatten(read_outputs(folder / "out", "out"))
    return dict(zip(layout.column_names(), values, strict=True))


@pytest.mark.parametrize(("text", "expected"), READABLE)
def test_outputs_as_each_language_writes_them(tmp_path, text, expected):
    found = read(tmp_path, text)
    assert list(found) == list(expected)
    np.testing.assert_array_equal(list(found.values()), list(expected.values()))


@pytest.mark.parametrize("status", ["converged", "stopped after 12 steps", "2024-05-01T10:00"])
@pytest.mark.parametrize(
    "text",
    [
        '{"gini": 0.41, "status": "X", "gdp": 1.2}',
        '{"gini": [0.41], "status": ["X"], "gdp": [1.2]}',
        "gini,0.41\nstatus,X\ngdp,1.2\n",
        "name,value\nstatus,X\ngini,0.41\ngdp,1.2\n",
        "gini,gdp,status\n0.41,1.2,X\n",
        "status,gini,gdp\nX,0.41,1.2\n",
        '"";"gini";"status";"gdp"\n"1";0,41;"X";1,2\n',
    ],
)
def test_text_beside_the_numbers_is_kept(tmp_path, text, status):
    (tmp_path / "out").write_text(text.replace("X", status))
    assert read_outputs(tmp_path / "out", "out") == BOTH | {"status": status}


@pytest.mark.parametrize(("text", "message"), UNREADABLE)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(BadOutputError, match=message):
        read(tmp_path, text)


@settings(derandomize=True, database=None, deadline=None)
@given(st.floats(allow_nan=False))
def test_no_digit_is_lost(value):
    assert number(repr(value)) == value
    assert number(f"{value:.17E}".replace("E", "D")) == value
