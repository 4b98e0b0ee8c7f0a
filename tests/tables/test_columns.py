import pytest

from shapmill.core.errors import InputError
from shapmill.tables.columns import read_columns


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("beta\n0.5\n1\n", {"beta": [0.5, 1.0]}),
        (";beta;agents\n0;0,5;10\n1;0,25;20\n", {"beta": [0.5, 0.25], "agents": [10, 20]}),
        (
            'open,rule,slopes\nTRUE,none,"[1, 2]"\nfalse,off,"[3, 4]"\n',
            {"open": [True, False], "rule": ["none", "off"], "slopes": [[1, 2], [3, 4]]},
        ),
    ],
)
def test_columns_keep_their_types(tmp_path, content, expected):
    (tmp_path / "draws.csv").write_text(content)
    assert repr(read_columns(tmp_path / "draws.csv")) == repr(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,\n4,5\n", "Row 3, column 'b' is empty"),
        ("a,b\n1,2\n3,NaN\n", "Row 3, column 'b' holds 'NaN'"),
        ("a,b\n1,2\n3,x\n", "not a number"),
        ("a,a\n1,2\n", "both named"),
        ("", "one table"),
    ],
)
def test_faulty_columns_are_refused(tmp_path, content, message):
    (tmp_path / "draws.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_columns(tmp_path / "draws.csv")
