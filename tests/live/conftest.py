import pytest
from till_rig import Desk


@pytest.fixture
def desk(tmp_path, place):
    desk = Desk(tmp_path, place)
    desk.bank.create()
    return desk
