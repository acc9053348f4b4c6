import os
import signal
from pathlib import Path

import pytest

from tests.backends import BACKENDS


def pytest_configure():
    # A shell's background job starts with Ctrl-C ignored, and the tests of it would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=BACKENDS, ids=lambda backend: backend.name)
def backend(request):
    """Runs a test on each backend. `backend.array` makes its inputs, and `host` reads results."""
    with request.param.activate():
        yield request.param


@pytest.fixture
def data_folder():
    folder = os.environ.get("COVEY_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("COVEY_DATA does not name the folder of public data")
    return Path(folder)
