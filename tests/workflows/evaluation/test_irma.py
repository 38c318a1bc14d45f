import pytest

from dicombar.workflows.evaluation.irma import Errors, are_codes, count_errors, suitabilities

# Table 1 of the paper: wrong digits, total error, bits and η.
TABLE = [
    (0.331, 476.62, 512, 15.526),
    (0.332, 478.54, 1024, 7.708),
    (0.327, 470.57, 2048, 3.979),
    (0.331, 475.92, 4096, 1.944),
    (0.323, 463.81, 7200, 1.163),
    (0.338, 483.54, 7200, 1.066),
    (0.347, 501.96, 7200, 1.000),
]


def test_the_papers_figures_give_its_suitabilities():
    found = suitabilities([Errors(*row[:3]) for row in TABLE])
    assert found == pytest.approx([row[3] for row in TABLE], abs=0.001)


def test_a_wrong_digit_costs_by_its_place_in_its_axis():
    wanted = ["1121-127-700-500", "112d-121-500-000"]
    found = ["1123-127-410-500", "112d-121-500-000"]
    assert count_errors(wanted, found, 512) == pytest.approx((3 / 26, 0.025 + 0.1 + 0.05, 512))


def test_a_method_without_errors_has_no_suitability():
    assert suitabilities([Errors(0, 0, 512), Errors(0.1, 2, 1024)]) == [None, 1]


def test_most_labels_must_be_codes():
    assert are_codes(["1121-127-700-500", "1121-12*-700-500", "clutter"])
    assert not are_codes(["1121-127-700-500", "chest"])
