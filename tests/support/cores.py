"""A machine with as many cores as a test needs."""


def with_cores(monkeypatch, count):
    monkeypatch.setattr("oodbench.cores._machine_cores", lambda: count)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
