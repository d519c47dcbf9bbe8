"""The conftest.py of a pytest process that runs many pages: each works in its own folder."""

import os

import pytest


def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module):
        os.chdir(collector.path.parent)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    os.chdir(item.path.parent)
