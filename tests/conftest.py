import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data and independent results."""
    folder = os.environ.get("SPECTFARM_REFERENCE")
    if not folder:
        pytest.skip("SPECTFARM_REFERENCE does not name the folder of reference data")
    return Path(folder)
