import os
import threading
from dataclasses import dataclass, field

_MOST_CALLS = 10_000


@dataclass
class _Kept:
    by_call: dict[str, list[str]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class UnansweredAttempts:
    """Attempts whose answer never came. One of them may hold a grant, which only that attempt can collect.

    The server gives that grant to whoever sends the attempt, so each is either kept here or in the hands of one call.
    """

    def __init__(self) -> None:
        self._by_process: dict[int, _Kept] = {}

    def take(self, call: str) -> str | None:
        kept = self._find_own()
        with kept.lock:
            attempts = kept.by_call.pop(call, [])
            if len(attempts) > 1:
                kept.by_call[call] = attempts[1:]
            return attempts[0] if attempts else None

    def keep(self, call: str, attempt: str) -> None:
        kept = self._find_own()
        with kept.lock:
            kept.by_call.setdefault(call, []).append(attempt)
            if len(kept.by_call) > _MOST_CALLS:
                del kept.by_call[next(iter(kept.by_call))]

    def _find_own(self) -> _Kept:
        # A forked process and its parent would both collect one grant.
        return self._by_process.setdefault(os.getpid(), _Kept())
