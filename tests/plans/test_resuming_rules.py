"""A rule that was given to one run holds for the next."""

from support.smooth import curved, study

X1_LAST = {"x1": ["x0", "x2"]}


def test_a_rerun_keeps_the_rules_until_they_are_lifted(tmp_path):
    def simulations(**options):
        return study(curved, 3).run(tmp_path / "s.zarr", workers=0, **options).simulations

    assert [simulations(after=X1_LAST), simulations(), simulations(after={})] == [5, 5, 8]


def test_a_study_whose_own_rules_were_edited_goes_by_those(tmp_path):
    def simulations(**keys):
        return study(curved, 3, **keys).run(tmp_path / "s.zarr", workers=0).simulations

    assert [simulations(after=X1_LAST), simulations(after={"x1": ["x0"]}), simulations()] == [
        5,
        6,
        8,
    ]
