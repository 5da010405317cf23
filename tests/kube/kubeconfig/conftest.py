import os
from contextlib import closing

import pytest

from tests.kube.kubeconfig.servers import Servers


@pytest.fixture(scope="module")
def _listening():
    with closing(Servers()) as servers:
        yield servers


@pytest.fixture
def servers(_listening):
    _listening.reset()
    return _listening


@pytest.fixture
def enter(servers, tmp_path, monkeypatch):
    """Puts this process in a case's folder and environment."""

    def arrange(case):
        env = case.arrange(tmp_path, servers)
        for name in os.environ.keys() - env.keys():
            monkeypatch.delenv(name)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)

    return arrange
