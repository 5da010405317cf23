import pytest

from dagrun.client import log_stream, watching


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(watching, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(watching, "_LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(log_stream, "_PAUSE", 0)
