import contextlib

import pytest

from tests.arm64.live.machine import KINDS, Machine


@pytest.fixture(scope="session", params=[
    pytest.param(kind, marks=[pytest.mark.xdist_group(kind), *[pytest.mark.long] * (index > 0)])
    for index, kind in enumerate(KINDS)])
def guest(request, tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("guest"), request.param) as machine:
        yield machine


@pytest.fixture
def start(guest):
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(guest.running(*command, **options))
