from contextlib import closing

import pytest

from tests.controller.rig import Rig


@pytest.fixture
def rig():
    with closing(Rig()) as opened:
        yield opened
