"""Starts the extension, and holds each context's thread count and progress listener."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import NamedTuple

from . import _core
from ._arguments import whole_number

_MOST_THREADS = 1024


class Progress(NamedTuple):
    """How far a fit has come: `done` of `total` rows or sweeps. `total` may be unknown."""

    stage: str
    done: int
    total: int | None


_Listener = Callable[[str, int, int | None], object]

_default_threads = cache(_core.default_threads)
_process_threads: int | None = None
_context_threads: ContextVar[int | None] = ContextVar("eckart threads", default=None)
_listener: ContextVar[_Listener | None] = ContextVar("eckart progress", default=None)


def get_threads() -> int:
    """The number of threads that a call from this context uses."""
    return _context_threads.get() or _process_threads or min(_default_threads(), _MOST_THREADS)


def set_threads(n: int | None) -> None:
    """Set the number of threads for the whole process, or restore the default with `None`."""
    global _process_threads
    _process_threads = None if n is None else whole_number("threads", n, 1, _MOST_THREADS)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use `n` threads inside the block, in the calling thread or task alone."""
    token = _context_threads.set(whole_number("threads", n, 1, _MOST_THREADS))
    try:
        yield
    finally:
        _context_threads.reset(token)


@contextmanager
def reporting(progress: bool | Callable[[Progress], object] | None) -> Iterator[None]:
    """Send the progress of calls inside the block to a callable, or to a bar for `True`."""
    if progress is True:
        with _bar() as draw, reporting(draw):
            yield
        return
    if progress is not None and progress is not False and not callable(progress):
        raise TypeError(f"progress must be a bool or a callable, not {progress!r}")
    token = _listener.set(partial(_tell, progress) if callable(progress) else None)
    try:
        yield
    finally:
        _listener.reset(token)


def _tell(progress: Callable[[Progress], object], stage: str, done: int, total: int | None) -> None:
    # What the callable itself asks of the library is not part of the fit.
    with reporting(None):
        progress(Progress(stage, done, total))


@contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: install it, or pass a callable") from error

    with tqdm(unit="") as bar:

        def draw(event: Progress) -> None:
            if event.stage != bar.desc or event.done < bar.n:
                bar.set_description_str(event.stage, refresh=False)
                bar.total = event.total
                bar.reset()
            bar.update(event.done - bar.n)

        yield draw


def _settings() -> tuple[int, _Listener | None]:
    return get_threads(), _listener.get()


def _start() -> None:
    # OpenBLAS reads these once, as it loads. They keep it from starting threads now, and from
    # spinning after the large factorisations for which it gets some.
    quiet = {"OPENBLAS_NUM_THREADS": "1", "OPENBLAS_THREAD_TIMEOUT": "18"}
    before = {name: os.environ[name] for name in quiet if name in os.environ}
    os.environ.update(quiet)
    try:
        _core.start(os.path.dirname(__file__), _settings)
    finally:
        for name in quiet:
            del os.environ[name]
        os.environ.update(before)


_start()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_default_threads.cache_clear)
