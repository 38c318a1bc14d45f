"""Toy models in the first formats: one knows a single caption, the other two kinds of stripes."""

import shutil
from pathlib import Path

import pytest

import dicombar
from tests.learn.classifiers.pictures import stripes


@pytest.fixture
def models(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("models-1.zip"), tmp_path)
    return tmp_path


def test_a_keyword_model_of_format_1(models):
    [described] = dicombar.generate_keywords(stripes("down", 99), models / "keywords")
    assert (described.model, described.keywords) == ("kw-d354093cbab7069d", ("radiograph", "lungs"))


@pytest.mark.parametrize("direction", ["across", "down"])
def test_a_classifier_of_format_1(models, direction):
    [predicted] = dicombar.classify(models / "classifier", stripes(direction, 99)).predictions
    assert predicted.label == direction
