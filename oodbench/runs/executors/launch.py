"""How a worker's process is started. This imports no torch, so that a command can start one before it does."""

from contextlib import AbstractContextManager, nullcontext

from oodbench.cores import usable_cores
from oodbench.processes import started_ahead

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# By default glibc returns each batch's memory to the system, and takes a page fault for every 4 kB of the next.
# With one arena, what a thread has freed serves the others.
_KEEP_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_ARENA_MAX": "1",
}
ENVIRONMENT = dict.fromkeys(_THREAD_COUNTS, "1") | _KEEP_MEMORY


def first_worker_started() -> AbstractContextManager[None]:
    """Lets a worker import its libraries while this process does, if there is a core for that."""
    return started_ahead(ENVIRONMENT, "oodbench.runs.executors.worker") if usable_cores() > 1 else nullcontext()
