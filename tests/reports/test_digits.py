from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reports.examples import around
from shapmill.reports.digits import Digits


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (182.5312, "182.5"),
        (0.24651, "0.2465"),
        (0.09999999999999998, "0.1000"),
        (123456.7, "123457"),
        (1.23456e-9, "1.235e-9"),
        (-1.23456e9, "-1.235e9"),
        (1.23456e300, "1.235e300"),
        (0.0, "0.000"),
        (np.nan, "n/a"),
    ],
)
def test_an_exact_value_has_four_digits(value, written):
    assert Digits.for_values([value]).number(value) == written


@pytest.mark.parametrize(
    ("half_width", "written"),
    [(0.5, "12.35"), (0.005, "12.3457"), (40.0, "12"), (400.0, "10"), (1e-14, "12.34568")],
)
def test_digits_follow_the_uncertainty(half_width, written):
    value = np.array([12.3456789])
    assert Digits.for_values(value, around(value, half_width)).number(value[0]) == written


def test_an_estimate_lost_in_its_error_is_written_at_the_errors_scale():
    value = np.array([1e-9])
    assert Digits.for_values(value, around(value, 2.0)).number(value[0]) == "0.0"


def test_null_groups_do_not_decide_the_digits():
    value = np.array([0.0, 0.0, 1.23456])
    interval = around(value, np.array([0.0, 1e-17, 0.2]))
    assert Digits.for_values(value, interval).number(value[2]) == "1.23"


def test_a_small_effect_shows_and_rounding_noise_does_not():
    digits = Digits.for_values([1000.0])
    assert [digits.number(x) for x in (0.0012, -3.4e-6, -1e-14)] == ["0.0012", "-3.4e-6", "0"]


def test_a_narrow_interval_never_prints_as_a_point():
    assert Digits(place=-2).interval(0.12301, 0.12302) == "[0.12, 0.13]"


def test_float_error_does_not_widen_an_end():
    assert Digits(place=-2).interval(0.7 - 0.4, 0.30000001) == "[0.30, 0.30]"


def test_a_total_shows_when_the_values_cancel():
    digits = Digits.for_values([1000.0, -999.99]).for_total(0.01)
    levels = digits.for_levels([5.0, 5.01])
    assert [digits.number(0.01), levels.number(5.0), levels.number(5.01)] == [
        *("0.010", "5.000", "5.010")
    ]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(-10, 10), st.floats(1e-4, 10), st.integers(-30, 30))
def test_a_printed_interval_holds_the_true_one_and_little_more(middle, half_width, power):
    value = np.array([middle * 10.0**power])
    ends = around(value, half_width * 10.0**power)
    digits = Digits.for_values(value, ends)
    low, high = ends[0]
    width = high - low
    assert -1e-4 * width <= low - Fraction(digits.lower(low)) <= 0.1 * width
    assert -1e-4 * width <= Fraction(digits.upper(high)) - high <= 0.1 * width
