import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))  # New processes import the till's files by name.


@pytest.fixture
def desk(tmp_path):
    from till_rig import Desk

    desk = Desk(tmp_path)
    desk.bank.create()
    return desk
