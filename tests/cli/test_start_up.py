import os

import pytest

HEAVY = {"pydicom", "pynetdicom", "scipy", "skimage", "nibabel", "torch", "psycopg", "distributed"}


@pytest.mark.parametrize(
    ("arguments", "also"),
    [
        ("--help", {"numpy"}),
        ("tag chest", {"faiss", "PIL"}),
        ("find chest/chest-01.dcm chest", set()),
    ],
)
def test_nothing_heavy_is_imported_before_it_is_needed(cli, samples, arguments, also):
    done = cli(*arguments.split(), cwd=samples, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & (HEAVY | also)
