import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections import deque
from itertools import islice
from typing import Any, NamedTuple

from .api import Api, decision_path, encode
from .errors import InvalidInputError, UnavailableError, UnknownTokenError, describe

_THREADS = 4
_IDLE_SECONDS = 5
_EXIT_SECONDS = 10
_BATCH_EVENTS = 100
_BATCH_BYTES = 1024 * 1024
_QUEUE_BYTES = 64 * 1024 * 1024
_MOST_FAILURES = 1000

logger = logging.getLogger(__package__)


class _Queued(NamedTuple):
    number: int
    body: bytes
    #: A tool's return says whether an action happened, so neither a full queue nor a refused token drops it.
    is_return: bool


class Sender:
    """Hands events to the server in the background, at once and in order for each decision.

    It repeats a batch for as long as the server is unavailable, which the events' message ids make safe.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self.reset()
        _senders.add(self)

    def reset(self) -> None:
        lock = threading.RLock()
        self._posted = threading.Condition(lock)
        self._sent = threading.Condition(lock)
        self._mailboxes: dict[str, deque[_Queued]] = {}
        #: Decisions that have events and that no thread is sending for.
        self._ready: deque[str] = deque()
        self._threads = 0
        self._count = 0
        self._bytes = 0
        self._outage = "it has not answered yet"
        #: Decisions whose waiting return has been logged.
        self._warned: set[str] = set()
        #: The earliest failures, without repeats.
        self.failures: dict[str, None] = {}

    def post(self, decision_id: str, event: dict[str, Any]) -> None:
        body, is_return = encode(event), event["type"] == "tool_executed"
        with self._posted:
            if self._bytes > _QUEUE_BYTES and not is_return:
                raise UnavailableError(f"{_QUEUE_BYTES // 1024**2} MB of events are already waiting for the server")
            if decision_id not in self._mailboxes:
                self._mailboxes[decision_id] = deque()
                self._ready.append(decision_id)
                self._posted.notify()
            self._count += 1
            self._bytes += len(body)
            self._mailboxes[decision_id].append(_Queued(self._count, body, is_return))
            if self._threads < min(_THREADS, len(self._mailboxes)):
                threading.Thread(target=self._work, name="loopgrid-sender", daemon=True).start()
                self._threads += 1

    def fail(self, decision_id: str, reason: str) -> None:
        failure = f"decision {decision_id!r}: {reason}"
        if len(self.failures) < _MOST_FAILURES and failure not in self.failures:
            self.failures[failure] = None
            logger.warning("Evidence is missing for %s", failure)

    def drain(self, decision_id: str | None, timeout: float) -> None:
        """Waits for the events posted so far, for one decision or for all."""
        last = self._count

        def waiting() -> list[deque[_Queued]]:
            names = self._mailboxes if decision_id is None else [decision_id]
            return [box for name in names if (box := self._mailboxes.get(name)) and box[0].number <= last]

        with self._sent:
            if not self._sent.wait_for(lambda: not waiting(), timeout):
                count = sum(map(len, waiting()))
                raise UnavailableError(f"{count} events have not reached the server: {self._outage}")

    def list_waiting_returns(self) -> list[str]:
        """The decisions that have a tool's return which the server has not confirmed."""
        with self._sent:
            return [decision_id for decision_id in self._mailboxes if self._holds_return(decision_id)]

    def _holds_return(self, decision_id: str) -> bool:
        with self._sent:
            return any(event.is_return for event in self._mailboxes[decision_id])

    def _warn_of_delay(self, decision_id: str) -> None:
        """A process that a signal ends gets no later chance to name the decision."""
        if decision_id not in self._warned and self._holds_return(decision_id):
            self._warned.add(decision_id)
            logger.warning("The return of a tool under decision %r is still on its way: %s", decision_id, self._outage)

    def _work(self) -> None:
        while True:
            with self._posted:
                if not self._posted.wait_for(lambda: self._ready, _IDLE_SECONDS):
                    self._threads -= 1
                    return
                decision_id = self._ready.popleft()
                mailbox = self._mailboxes[decision_id]
                batch = _batch_of(mailbox)
            try:
                self._send(decision_id, batch)
            except UnavailableError as error:
                self._outage = str(error)
                self._warn_of_delay(decision_id)
                batch = []
                time.sleep(0.25)
            with self._sent:
                for _ in batch:
                    self._bytes -= len(mailbox.popleft().body)
                if mailbox:
                    self._ready.append(decision_id)
                else:
                    del self._mailboxes[decision_id]
                    self._warned.discard(decision_id)
                self._sent.notify_all()

    def _send(self, decision_id: str, batch: list[bytes]) -> None:
        try:
            # Later events would wait in memory while a worker confirmed these. The status shows refusals too.
            body = b'{"confirm":false,"events":[%b]}' % b",".join(batch)
            answer = self._api.request(decision_path(decision_id, "events"), body)
            for result in answer["results"]:
                if result["status"] == "refused":
                    self.fail(decision_id, f"an event was refused: {result['reason']}")
        except UnavailableError:
            raise
        except Exception as error:
            if isinstance(error, UnknownTokenError) and self._holds_return(decision_id):
                raise UnavailableError(str(error)) from None
            if isinstance(error, InvalidInputError) and len(batch) > 1:
                # One bad event must not take the others with it.
                for event in batch:
                    self._send(decision_id, [event])
            else:
                self.fail(decision_id, f"events were not delivered: {describe(error)}")


def _batch_of(mailbox: deque[_Queued]) -> list[bytes]:
    batch, size = [], 0
    for _, body, _ in islice(mailbox, _BATCH_EVENTS):
        batch.append(body)
        size += len(body)
        if size > _BATCH_BYTES:
            break
    return batch


_senders: "weakref.WeakSet[Sender]" = weakref.WeakSet()


@atexit.register
def _drain_at_exit() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    for sender in list(_senders):
        try:
            sender.drain(None, deadline - time.monotonic())
        except UnavailableError as error:
            logger.warning("The process is ending, and %s", error)
        if names := ", ".join(map(repr, sender.list_waiting_returns())):
            # Not logged, since an application's handlers may be closed or silent by now.
            print(
                f"loopgrid-temporal: a tool has returned under decision {names}, but the process is exiting before "
                "the server has confirmed the return. Check what the tool did, and record the outcome.",
                file=sys.stderr,
            )


def _reset_after_fork() -> None:
    """A child has none of its parent's threads, and leaves the parent's events to the parent."""
    for sender in _senders:
        sender.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
