import pytest

from tests.node.versions import INSTALLED, OTHERS, find


@pytest.fixture(scope="module", params=[
    INSTALLED, *(pytest.param(version, marks=pytest.mark.long) for version in OTHERS)])
def node(request):
    """The path of each build in turn."""
    return find(request.param)
