import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from dicombar.learn.classifiers import heads


def clusters(classes, seed, spread=1.0):
    numbers = np.arange(120) % classes
    noise = np.random.default_rng(seed).normal(scale=spread, size=(120, 8))
    return (100 + 6 * np.eye(8)[numbers] + noise).astype(np.float32), numbers


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("method", heads.HEADS)
def test_a_saved_head_tells_clusters_apart(method, classes, tmp_path):
    head = heads.HEADS[method]
    head.fit(*clusters(classes, 0)).save(tmp_path / "head")
    features, wanted = clusters(classes, 1)
    assert (head.load(tmp_path / "head").predict(features) == wanted).mean() > 0.95
    assert [each.suffix in (".safetensors", ".skops") for each in tmp_path.iterdir()] == [True]


def test_the_flat_forest_votes_as_scikit_learns_does(monkeypatch):
    monkeypatch.setattr(heads, "TREES", 100)
    training, (features, wanted) = clusters(5, 0, spread=5), clusters(5, 1, spread=5)
    groves = [RandomForestClassifier(50, random_state=seed).fit(*training) for seed in (0, 1)]
    votes = sum(np.rint(50 * grove.predict_proba(features)) for grove in groves)
    found = heads.Forest.fit(*training).predict(features)
    assert found.tolist() == votes.argmax(axis=1).tolist() != wanted.tolist()
