import pytest


@pytest.fixture(autouse=True)
def scratch_cache(tmp_path_factory, monkeypatch):
    """No test touches the user's own cache."""
    folder = tmp_path_factory.mktemp("cache") / "dicombar"
    monkeypatch.setenv("DICOMBAR_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a small convolutional network with random weights."""
    import timm
    import torch

    from dicombar.learn.encoders import Encoder

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    Encoder(timm.create_model("test_convnext", num_classes=0), 32).save(folder)
    return folder
