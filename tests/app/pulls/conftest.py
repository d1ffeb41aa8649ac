import pytest

from tests.app.pulls.material import FetchingMac


@pytest.fixture
def world(world):
    world.mac = world.github.runner = FetchingMac()
    yield world
    world.github.ci_readers, world.github.may_read_pulls = None, True
