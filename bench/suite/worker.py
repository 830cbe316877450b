"""Runs rows in a child process, which is replaced after a crash, a hang or a fault on the GPU."""

import functools
import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from suite import capi
from suite.measure import Bench

Result = TypeVar("Result")

SECONDS_ALLOWED = {"cpu": 300, "cuda": 60}
_kept_until_exit = ExitStack()


class JobError(Exception):
    pass


@functools.cache
def open_bench(build: Path, device: str) -> Bench:
    library = capi.Library(build)
    runtime = _kept_until_exit.enter_context(library.handle("runtime", None))
    return Bench(build, device, library, runtime)


def run_in_child(job: Callable[[Bench], Result], build: Path, device: str) -> Result:
    signal.alarm(SECONDS_ALLOWED[device])
    try:
        return job(open_bench(build, device))
    except Exception as error:
        raise JobError(str(error) or repr(error)) from error
    finally:
        signal.alarm(0)


class Worker:
    """Forking saves importing the peers again, so the parent must never use them, or CUDA."""

    def __init__(self, build: Path, device: str) -> None:
        self._build = build
        self._device = device
        self._pool: ProcessPoolExecutor | None = None

    def run(self, job: Callable[[Bench], Result]) -> Result:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        try:
            return self._pool.submit(run_in_child, job, self._build, self._device).result()
        except BrokenExecutor as error:
            self.close()
            limit = SECONDS_ALLOWED[self._device]
            raise JobError(f"the process crashed, or ran for over {limit} s") from error
        except JobError:
            self.close()
            raise

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None
