"""A thread-parallel map for large tables. Arrow and NumPy release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 8


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], *, parallel: bool = True
) -> Iterator[R]:
    """Like `map`, with bounded read-ahead to limit memory. Sequential unless `parallel`."""
    if not parallel:
        yield from map(function, items)
        return
    from loky import cpu_count  # slow to import, and --help does not need it

    thread_count = min(cpu_count(), MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, items, buffersize=2 * thread_count)
