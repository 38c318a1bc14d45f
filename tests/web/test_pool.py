import os
import signal

import pytest

from dicombar.errors import DicombarError, UsageError
from dicombar.web.pool import Pool
from dicombar.workflows.show import select_frames


def test_a_worker_is_kept_through_errors_and_replaced_after_a_crash():
    pool = Pool(1)
    try:
        first = pool.run(os.getpid)
        with pytest.raises(UsageError, match="no frame 3"):
            pool.run(select_frames, 2, 3)
        with pytest.raises(DicombarError, match="unexpected error: ValueError"):
            pool.run(int, "x")
        assert pool.run(os.getpid) == first != os.getpid()
        with pytest.raises(DicombarError, match="crashed the process that read it"):
            pool.run(signal.raise_signal, signal.SIGKILL)
        assert pool.run(os.getpid) != first
    finally:
        pool.close()
