import pytest

from tests.python.versions import DEBIAN, OTHERS, find


@pytest.fixture(scope="module", params=[
    DEBIAN, *(pytest.param(version, marks=pytest.mark.long) for version in OTHERS)])
def python(request):
    """The path of each interpreter in turn."""
    return find(request.param)
