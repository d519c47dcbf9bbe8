import pytest


@pytest.fixture(scope="module", params=[[], ["-n2"]], ids=["alone", "workers"])
def workers(request):
    return request.param
