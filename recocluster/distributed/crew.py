"""Runs jobs on Dask workers that keep data between jobs, and carries on when one is lost.

Dask would copy a shard to whichever worker is idle, and cannot recompute what was scattered. So
each job is pinned to a worker, and what a lost worker kept is sent again from here.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, KilledWorker

from recocluster.errors import InputError, RecoclusterError

TRIES = 4  # of one job, which may itself be what kills workers
PATIENCE = 30.0  # seconds to wait for a first worker, or for one to replace the last
POLL = 1.0  # seconds between looks at whether a busy worker is still there


@dataclass(frozen=True, eq=False)
class Kept:
    """`build(*needs, *arguments())`, worked out on a worker and kept there while this is held."""

    build: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]]
    needs: tuple["Kept", ...] = ()


class Job(NamedTuple):
    """`function(kept, *arguments())`. Jobs with the same `seat` run on the same worker."""

    seat: int
    function: Callable[..., Any]
    kept: Kept
    arguments: Callable[[], tuple[Any, ...]]


class _Seat:
    def __init__(self) -> None:
        self.worker = ""
        self.kept: dict[Kept, Any] = {}
        self.thread = ThreadPoolExecutor(1, "recocluster-dask")

    def release(self, things: Iterable[Kept]) -> None:
        for thing in things:
            if future := self.kept.pop(thing, None):
                future.release()


class Crew:
    """A seat for each worker that is there at the start. Each runs one job at a time."""

    def __init__(self, client: Client) -> None:
        if not isinstance(client, Client) or client.asynchronous:
            raise InputError(f"client must be a blocking dask.distributed.Client, not {client!r}")
        self.client, self.closed, self.seating = client, False, threading.Lock()
        self.seats = [_Seat() for _ in self._workers(PATIENCE)]

    def __len__(self) -> int:
        return len(self.seats)

    def run(self, jobs: Iterable[Job]) -> Iterator[Any]:
        """The jobs' results, in order. A job's arguments are made only when its turn comes."""
        seated = [(self.seats[job.seat % len(self)], job) for job in jobs]
        pending = deque(seat.thread.submit(self._persist, seat, job) for seat, job in seated)
        while pending:
            yield pending.popleft().result()

    def release(self, things: Iterable[Kept]) -> None:
        things = list(things)
        for seat in self.seats:
            seat.release(things)

    def close(self) -> None:
        self.closed = True
        for seat in self.seats:
            seat.thread.shutdown(wait=False, cancel_futures=True)
        for seat in self.seats:
            seat.thread.shutdown()
            seat.release(list(seat.kept))

    def _workers(self, patience: float = 0) -> list[str]:
        deadline = time.monotonic() + patience
        while True:
            try:
                if self.client.status != "running":
                    raise OSError(f"the client is {self.client.status}")
                workers = sorted(self.client.nthreads())
            except (OSError, RuntimeError, CancelledError) as error:
                raise RecoclusterError(
                    f"the Dask scheduler does not answer ({error}): connect a new client"
                ) from error
            if workers or not patience or self.closed:
                return workers
            if time.monotonic() > deadline:
                raise RecoclusterError(
                    "the Dask scheduler has no workers: start some with `dask worker ADDRESS`"
                )
            time.sleep(POLL / 10)

    def _persist(self, seat: _Seat, job: Job) -> Any:
        for attempt in range(TRIES):
            try:
                self._take_seat(seat, anew=attempt > 0)
                future = self._start(seat, _answer, job.function, (job.kept,), job.arguments)
                with _releasing(future):
                    result, failure = cloudpickle.loads(self._await(seat, future.result))
            except (OSError, CancelledError, KilledWorker) as error:
                loss = error
                if self.closed:
                    raise
                time.sleep(POLL)  # for the scheduler to notice too
            except (RecoclusterError, MemoryError):
                raise
            except Exception as error:
                self._workers()  # raises if the scheduler is the cause
                raise RecoclusterError(
                    f"Dask could not run a job ({type(error).__name__}: {error}): the scheduler "
                    "and the workers need the same packages as this process"
                ) from error
            else:
                if failure:
                    raise failure
                return result
        raise RecoclusterError(
            f"a job lost its Dask worker {TRIES} times ({type(loss).__name__}: {loss}): "
            "see the workers' logs, and give them more memory or add workers"
        ) from loss

    def _take_seat(self, seat: _Seat, anew: bool) -> None:
        """Give the seat the worker that has the fewest seats, if it needs one."""
        if anew or not seat.worker:
            seat.worker = ""
            seat.release(list(seat.kept))
            workers = self._workers(PATIENCE)
            with self.seating:
                taken = [other.worker for other in self.seats]
                seat.worker = min(workers, key=taken.count)

    def _start(
        self,
        seat: _Seat,
        wrapper: Callable[..., Any],
        function: Callable[..., Any],
        needs: tuple[Kept, ...],
        arguments: Callable[[], tuple[Any, ...]],
    ) -> Any:
        for need in needs:
            if need not in seat.kept:
                built = self._start(seat, _call, need.build, need.needs, need.arguments)
                seat.kept[need] = built
                if failure := self._await(seat, built.exception):
                    seat.release([need])
                    raise failure
        # As bytes, which Dask does not search for keys. Scattered, so the scheduler keeps no copy.
        here, parcel = [seat.worker], cloudpickle.dumps((function, arguments()))
        (parcel,) = self.client.scatter([parcel], workers=here, hash=False, timeout=POLL)
        kept, name = [seat.kept[need] for need in needs], function.__name__.strip("_")
        key = f"recocluster-{name}-{parcel.key.rpartition('-')[2]}"
        with _releasing(parcel):
            return self.client.submit(wrapper, parcel, *kept, key=key, workers=here)

    def _await(self, seat: _Seat, outcome: Callable[..., Any]) -> Any:
        while True:
            try:
                return outcome(timeout=POLL)
            except TimeoutError:
                if self.closed or seat.worker not in self._workers():
                    raise ConnectionError(f"{seat.worker} is gone") from None


@contextmanager
def _releasing(future: Any) -> Iterator[None]:
    """Dask's frames end up in reference cycles, so a future that is only dropped keeps its data."""
    try:
        yield
    finally:
        future.release()


def _call(parcel: bytes, *kept: Any) -> Any:
    function, arguments = cloudpickle.loads(parcel)
    return function(*kept, *arguments)


def _answer(parcel: bytes, *kept: Any) -> bytes:
    """An expected failure is an answer: raised, it would fill the worker's log."""
    try:
        return cloudpickle.dumps((_call(parcel, *kept), None))
    except RecoclusterError as error:
        return cloudpickle.dumps((None, error))
