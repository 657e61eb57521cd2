import itertools
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .api import LONGEST_WAIT_SECONDS, Api, decision_path
from .errors import EvidenceError, RefusedError, UnavailableError, describe
from .sender import Sender

_MOST_WATCHED = 1000


class Reporter:
    """Takes events from hooks without ever raising, and can tell later what became of them."""

    def __init__(self, api: Api, capture_content: bool) -> None:
        self.api = api
        self.capture_content = capture_content
        self.sender = Sender(api)
        self._prefix = f"{uuid.uuid4().hex[:12]}/"
        self._clock = itertools.count()
        #: Decisions that may have evidence which is not signed yet, with when each last got more.
        self._watched: dict[str, int] = {}

    def report(self, decision_id: str, event_type: str, name: str, compose: Callable[[], dict[str, Any]]) -> None:
        """The server drops an event whose `name` and type it has had before."""
        try:
            event = {"type": event_type, "messageId": f"{self._prefix}{name}/{event_type}", **compose()}
            self.sender.post(decision_id, event)
            self.watch(decision_id)
        except Exception as error:
            self.sender.fail(decision_id, f"{event_type} could not be reported: {describe(error)}")

    def watch(self, decision_id: str) -> None:
        self._watched[decision_id] = next(self._clock)
        if len(self._watched) > 2 * _MOST_WATCHED:
            for old in list(self._watched)[:_MOST_WATCHED]:
                self._watched.pop(old, None)

    def flush(self, decision_id: str | None, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        watched = self._watched.copy() if decision_id is None else {decision_id: self._watched.get(decision_id, -1)}
        try:
            self.sender.drain(decision_id, timeout)
            return all(self._await_signing(name, mark, deadline) for name, mark in watched.items())
        except UnavailableError:
            return False

    def assert_healthy(self) -> None:
        watched = self._watched.copy()
        faults = []
        try:
            self.sender.drain(None, self.api.timeout)
            for decision_id, mark in watched.items():
                self._settle(decision_id, mark)
        except UnavailableError as error:
            faults.append(str(error))
        faults.extend(self.sender.failures)
        if faults:
            raise EvidenceError(f"Evidence is missing ({len(faults)} faults). {'; '.join(faults[:5])}")

    def _await_signing(self, decision_id: str, mark: int, deadline: float) -> bool:
        while True:
            wait = max(0.001, min(deadline - time.monotonic(), LONGEST_WAIT_SECONDS))
            status = None
            with suppress(EvidenceError, RefusedError):
                status = self.api.request(decision_path(decision_id, "flush"), {"timeout": wait * 1000}, wait=wait)
            if self._settle(decision_id, mark, status):
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.1)

    def _settle(self, decision_id: str, mark: int, status: dict[str, Any] | None = None) -> bool:
        """Keeps the faults that a decision's status shows, and says whether nothing more of it will be signed."""
        try:
            status = status or self.api.request(decision_path(decision_id))
            faults = self._faults_in(status)
            is_settled = status["evidence"]["pending"] == 0 or bool(status["evidence"].get("stranded"))
        except RefusedError as error:
            faults, is_settled = [str(error)], True
        for fault in faults:
            self.sender.fail(decision_id, fault)
        if is_settled and self._watched.get(decision_id) == mark:
            self._watched.pop(decision_id, None)
        return is_settled

    def _faults_in(self, status: dict[str, Any]) -> list[str]:
        ours = [entry for entry in status["refused"] if entry.get("messageId", "").startswith(self._prefix)]
        faults = [f"an event was refused: {entry['reason']}" for entry in ours]
        faults += [incident["reason"] for incident in status["incidents"] if incident["code"] == "evidence_refused"]
        if status["evidence"].get("stranded"):
            faults.append("events are stranded in a terminated workflow")
        return faults
