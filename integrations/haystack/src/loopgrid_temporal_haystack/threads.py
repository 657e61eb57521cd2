import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> "Future[T]":
    """A thread of its own, so that a long wait starves no pool and a hung policy does not keep the process alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="loopgrid-guard", daemon=True).start()
    return future


def wait_for(answer: Awaitable[T], loop: asyncio.AbstractEventLoop | None, timeout: float) -> T:
    """Awaits on the Agent's loop if it has one, since the caller's own connections belong to that loop."""
    in_time = asyncio.wait_for(answer, timeout)
    running = asyncio.run_coroutine_threadsafe(in_time, loop) if loop else in_thread(lambda: asyncio.run(in_time))
    return running.result()
