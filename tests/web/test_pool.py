import os
import signal

import pytest

from dicombar.errors import DicombarError, UsageError
from dicombar.web.pool import Pool
from dicombar.workflows.opening import select_frames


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


def test_a_call_that_hangs_is_stopped_and_the_next_is_served():
    pool = Pool(1, patience=0.2)
    try:
        with pytest.raises(DicombarError, match=r"stopped after 0\.2 s"):
            pool.run(sum, range(10**15))  # it never returns to Python, as a decoder would not
        assert pool.run(abs, -1) == 1
    finally:
        pool.close()
