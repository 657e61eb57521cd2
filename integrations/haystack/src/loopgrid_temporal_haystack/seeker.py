"""The one path to a grant, which every call, resume, retry and edit takes: judge what would run, and ask with that."""

import secrets
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from haystack.dataclasses import ToolCall
from haystack.tools import Tool

from .api import LONGEST_WAIT_SECONDS, decision_path
from .attempts import UnansweredAttempts
from .content import digest
from .errors import InvalidInputError, UnavailableError, describe
from .grants import Grant
from .judge import MISFIT, Judge, Loop, fits_parameters
from .reporter import Reporter

_WITHHELD = ("pending", "denied", "spent", "unavailable")


@dataclass(frozen=True)
class Withheld:
    """Why a call did not run."""

    status: Literal["pending", "denied", "spent", "unavailable"]
    reason: str
    decision_id: str | None = None
    #: The input that a reviewer put in place of the call's own.
    edited_input: object = field(default=None, repr=False)
    #: With `spent`: how the action's latest run went.
    execution: Literal["running", "completed", "failed", "unknown"] | None = None


@dataclass
class Ask:
    """One call's way to a grant."""

    tool: Tool
    #: A resume has none, since only the server knows its input.
    call: ToolCall | None
    route: Literal["calls", "resume", "retry"]
    #: What the call belongs to: its scope, or the decision that was named.
    origin: str
    #: Sent with every request.
    fields: dict[str, Any] = field(default_factory=dict)
    #: Where async functions run.
    loop: Loop = None
    abandoned: threading.Event = field(default_factory=threading.Event)
    #: The decision whose review the call has waited for.
    held_id: str | None = None
    #: What the judge has said of each input so far. Where the route takes an input, that one comes first.
    judged: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class GrantSeeker:
    """Asks the judge and then the server about a call."""

    reporter: Reporter
    unanswered: UnansweredAttempts
    about: dict[str, Any]
    judge: Judge

    def judge_afresh(self, ask: Ask) -> None:
        """Drops every verdict so far. The server asks for those that it needs on any other input."""
        ask.judged = [self.judge.judge(ask.call, ask.loop)] if ask.call else []

    def await_review(self, ask: Ask, until: float) -> Withheld | None:
        """Starts the call's decision and waits while it is held, without taking its grant. Gives any denial."""
        while not ask.abandoned.is_set() and (left := until - time.monotonic()) > 0:
            wait = min(left, LONGEST_WAIT_SECONDS) if ask.held_id else 0
            answer = self._request(ask, {"checkOnly": True, "wait": wait and max(1, wait * 1000)}, wait)
            if answer["status"] != "pending":
                return self._withhold(answer) if answer["status"] == "denied" else None
            ask.held_id = answer["decisionId"]
        return None

    def take(self, ask: Ask) -> Grant | Withheld:
        answer = self._request_grant(ask)
        if answer["status"] in _WITHHELD:
            return self._withhold(answer)
        if answer["status"] != "granted":
            raise UnavailableError("The server gave an answer that is not known")
        decision_id = answer["decisionId"]
        self.reporter.watch(decision_id)
        is_own = ask.call is not None and digest(ask.judged[0]["input"]) == digest(answer["input"])
        is_edit = not is_own and (ask.call is not None or "edit" in answer)
        # Python's own copy keeps what JSON loses, such as the difference between 25.0 and 25.
        arguments = ask.judged[0]["input"] if is_own else answer["input"]
        return Grant(
            decision_id, answer["idempotencyKey"], ask.tool.name, arguments, is_edit, answer["call"], self.reporter
        )

    def _withhold(self, answer: dict[str, Any]) -> Withheld:
        decision_id, edited = answer["decisionId"] or None, answer.get("edit", {}).get("input")
        if decision_id:
            self.reporter.watch(decision_id)
        return Withheld(answer["status"], answer["reason"], decision_id, edited, answer.get("execution"))

    def _request_grant(self, ask: Ask) -> dict[str, Any]:
        """Asks under an attempt whose answer was lost, if there is one, since that attempt may hold the grant."""
        name = digest([ask.route, ask.origin, ask.tool.name, ask.call and ask.call.arguments])
        earlier = self.unanswered.take(name)
        while True:
            attempt = earlier or secrets.token_hex(16)
            try:
                answer = self._request(ask, {"attempt": attempt})
            except BaseException:
                self.unanswered.keep(name, attempt)
                raise
            status = answer["status"]
            if status == "unavailable" or (earlier and status in ("pending", "denied")):
                self.unanswered.keep(name, attempt)
            # Equal calls that ran side by side may each have lost an answer, and only one of them was the grant.
            if status != "spent" or not (earlier := self.unanswered.take(name)):
                return answer

    def _request(self, ask: Ask, options: dict[str, Any], wait: float = 0) -> dict[str, Any]:
        options = options | {"judge": True, "captureContent": self.reporter.capture_content}
        while not ask.abandoned.is_set():
            path, body = _compose_request(ask)
            answer = self.reporter.api.request(path, body | options, wait=wait, repeat=True)
            if "needsVerdict" not in answer:
                return answer
            ask.judged.append(self._judge_held(ask, answer["needsVerdict"]["input"]))
        raise UnavailableError("The run has ended")

    def _judge_held(self, ask: Ask, arguments: Any) -> dict[str, Any]:
        if not fits_parameters(ask.tool, arguments):
            return {"input": arguments, "invalid": MISFIT}
        return self.judge.judge(ToolCall(ask.tool.name, arguments, id=ask.call.id if ask.call else None), ask.loop)


def _compose_request(ask: Ask) -> tuple[str, dict[str, Any]]:
    # A call that has waited names its decision. If that has expired, the same call would open another.
    if ask.held_id or ask.route == "resume":
        turn = {name: value for name, value in ask.fields.items() if name == "modelTurn"}
        return decision_path(ask.held_id or ask.origin, "resume"), turn | {"edits": ask.judged}
    own, *others = ask.judged
    body = ask.fields | own | {"edits": others}
    return ("/v1/calls", body) if ask.route == "calls" else (decision_path(ask.origin, "retry"), body)


def withheld_by(error: Exception) -> Withheld:
    """Asking again cannot mend what is not valid."""
    return Withheld("denied" if isinstance(error, InvalidInputError) else "unavailable", describe(error))
