import shlex
import subprocess

import pytest

from tests.builders import look_alike, picture, write_image, write_images


@pytest.fixture
def archive(tmp_path):
    """A folder of six unlike images, 000.dcm to 005.dcm."""
    return write_images(tmp_path / "archive", 6)[0].parent


@pytest.fixture
def query(tmp_path):
    """An untagged look-alike of 002.dcm, outside the archive."""
    return write_image(tmp_path / "query.dcm", look_alike(picture(2)))


@pytest.fixture
def with_mounts(unshare, command, tmp_path):
    """Run a shell script in `tmp_path`, where it may mount things that nobody else sees."""
    isolated = unshare("mount")

    def run(script):
        script = f'dicombar() {{ {shlex.quote(str(command))} "$@"; }}\n{script}'
        done = subprocess.run(
            [*isolated, "sh", "-ec", script],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done

    return run
