import torch
from threadpoolctl import threadpool_info, threadpool_limits

import oodbench
from oodbench.engine.threads import cell_threads


def thread_counts():
    return {torch.get_num_threads(), *(library["num_threads"] for library in threadpool_info())}


def test_the_callers_threads_come_back():
    with threadpool_limits(2):
        before = thread_counts()
        with cell_threads(torch.device("cpu")):
            assert thread_counts() == {1}
        assert thread_counts() == before != {1}


def test_a_cell_in_this_process_has_one_thread(run):
    seen = set()

    class Counting(oodbench.Detector):
        needs = {"images"}

        def fit(self, data):
            seen.update(thread_counts())

        def score(self, batch):
            return batch.images.mean((1, 2, 3))

    with threadpool_limits(2):
        assert not run(Counting()).failed
    assert seen == {1}
