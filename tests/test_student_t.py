"""Expected values are from the t table of the NIST/SEMATECH e-Handbook, section 1.3.6.7.2."""

import pytest

from cubinsize.student_t import compute_t_critical_value


@pytest.mark.parametrize(
    ("confidence", "degrees_of_freedom", "expected"),
    [(0.99, 1, 63.657), (0.99, 2, 9.925), (0.99, 40, 2.704), (0.95, 4, 2.776), (0.998, 3, 10.215)],
)
def test_critical_value_matches_table(confidence, degrees_of_freedom, expected):
    actual = compute_t_critical_value(confidence, degrees_of_freedom)
    assert actual == pytest.approx(expected, abs=0.001)
