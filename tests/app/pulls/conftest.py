import pytest

from tests.app.pulls.material import FetchingMac


@pytest.fixture
def world(world):
    world.mac = world.github.runner = FetchingMac(world.github)
    return world
