import pytest

from support.model_server import ModelServer


@pytest.fixture
def serve():
    """Starts a loopback model for this test."""
    servers = []

    def start(script, **options):
        servers.append(ModelServer(script, **options).__enter__())
        return servers[-1]

    yield start
    for server in servers:
        server.__exit__()
