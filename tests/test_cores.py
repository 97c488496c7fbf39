import pickle
from contextlib import closing

import pytest

from oodbench import cores


@pytest.mark.parametrize(("asked", "usable"), [("", 8), ("3", 3), (" 4,2", 4), ("64", 8), ("0", 8), ("many", 8)])
def test_omp_num_threads_limits_the_cores(monkeypatch, asked, usable):
    monkeypatch.setattr(cores, "_machine_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert cores.usable_cores() == cores.available_cores() == usable


def test_a_worker_gets_the_cores_that_others_leave_idle(monkeypatch, tmp_path):
    monkeypatch.setattr(cores, "_this", cores._ThisProcess())
    with closing(cores.Team(tmp_path, size=4, cores=8)) as team, closing(pickle.loads(pickle.dumps(team))) as copy:
        cores.join(copy, 0)
        shares = []
        for number in range(4):
            team.mark(number, busy=True)
            shares.append(cores.available_cores())
        assert shares == [8, 4, 3, 2]
        with cores.waiting():
            assert team.share() == 3
        assert team.share() == 2


def test_threads_do_not_spin_unless_the_user_wants_it(monkeypatch):
    monkeypatch.setattr("os.environ", variables := {})
    cores.forbid_spinning()
    assert variables["OMP_WAIT_POLICY"] == "PASSIVE"
    variables["OMP_WAIT_POLICY"] = "ACTIVE"
    cores.forbid_spinning()
    assert variables["OMP_WAIT_POLICY"] == "ACTIVE"
