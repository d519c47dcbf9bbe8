import contextlib

import pytest

from support.model_server import ModelServer


@pytest.fixture
def serve():
    """Starts a loopback model for this test."""
    with contextlib.ExitStack() as servers:
        yield lambda script, **options: servers.enter_context(ModelServer(script, **options))
