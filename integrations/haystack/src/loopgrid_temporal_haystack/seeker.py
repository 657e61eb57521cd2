import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent import futures
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from haystack.dataclasses import ToolCall
from haystack.tools import Tool
from jsonschema import Draft202012Validator

from .about import Fields, verdict
from .api import LONGEST_WAIT_SECONDS, given
from .content import assert_exact
from .errors import InvalidInputError, PolicyUnavailableError, UnavailableError, describe
from .grants import Grant
from .hol_guard import HolGuardAnswer
from .reporter import Reporter

T = TypeVar("T")
#: A value, or a function that works it out for each call.
PerCall: TypeAlias = T | Callable[[ToolCall], T]
Policy = Callable[[ToolCall], Fields | HolGuardAnswer | Awaitable[Fields | HolGuardAnswer]]

_WITHHELD = ("pending", "denied", "spent", "unavailable")


@dataclass(frozen=True)
class Withheld:
    """Why a call did not run."""

    status: Literal["pending", "denied", "spent", "unavailable"]
    reason: str
    decision_id: str | None = None
    #: The input that a reviewer put in place of the call's own.
    edited_input: object = field(default=None, repr=False)


@dataclass
class Ask:
    """One call's way to a grant. `body` gathers what has been judged, so that no policy is asked twice."""

    tool: Tool
    call: ToolCall
    path: str
    body: dict[str, Any]
    #: Where an async policy runs.
    loop: asyncio.AbstractEventLoop | None = None
    abandoned: threading.Event = field(default_factory=threading.Event)


def for_call(setting: PerCall[T], call: ToolCall) -> T:
    return setting(deepcopy(call)) if callable(setting) else setting


def in_thread(work: Callable[[], T]) -> "futures.Future[T]":
    """A thread of its own, so that a long wait starves no pool and a hung policy does not keep the process alive."""
    future: futures.Future[T] = futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="loopgrid-guard", daemon=True).start()
    return future


@dataclass(frozen=True)
class GrantSeeker:
    """Asks the policy and then the server about a call. Whatever goes wrong, the answer is `Withheld`."""

    reporter: Reporter
    about: dict[str, Any]
    policy: Policy | None
    policy_timeout: float
    identity: PerCall[str | int | None]
    summary: PerCall[str | None]
    outcome: PerCall[Literal["expected", "none"]]

    def __post_init__(self) -> None:
        if self.policy is not None and not callable(self.policy):
            raise InvalidInputError("policy must be a function of a ToolCall, a HolGuard, or None")

    def propose(self, ask: Ask) -> None:
        declared = {"tool": ask.tool.name, "outcome": for_call(self.outcome, ask.call)}
        ask.body |= self.about | declared | self._judge(ask, ask.call.arguments)

    def await_review(self, ask: Ask, until: float) -> None:
        """Starts the call's decision and waits while it is held, without taking its grant."""
        while not ask.abandoned.is_set() and (left := until - time.monotonic()) > 0:
            if self._request(ask, min(left, LONGEST_WAIT_SECONDS))["status"] != "pending":
                return

    def take(self, ask: Ask) -> Grant | Withheld:
        answer = self._request(ask)
        status, decision_id, edit = answer["status"], answer["decisionId"], answer.get("edit")
        if decision_id:
            self.reporter.watch(decision_id)
        if status in _WITHHELD:
            return Withheld(status, answer["reason"], decision_id or None, edit and edit["input"])
        if status != "granted":
            raise UnavailableError("The server gave an answer that is not known")
        # Python's own copy keeps what JSON loses, such as the difference between 25.0 and 25.
        arguments = ask.body["input"] if "input" in ask.body and not edit else answer["input"]
        grant = Grant(
            decision_id, answer["idempotencyKey"], ask.tool.name, arguments, bool(edit), answer["call"], self.reporter
        )
        if edit and (misfit := _misfit(ask.tool, arguments)):
            grant.release()
            raise misfit
        return grant

    def _request(self, ask: Ask, check_for: float = 0) -> dict[str, Any]:
        options = {"checkOnly": True, "wait": max(1, check_for * 1000)} if check_for else {}
        options["captureContent"] = self.reporter.capture_content
        while not ask.abandoned.is_set():
            # Never repeated after a lost answer: the grant may have been given, and then the repeat is only `spent`.
            answer = self.reporter.api.request(ask.path, ask.body | options, wait=check_for)
            if "needsVerdict" not in answer:
                return answer
            edited = answer["needsVerdict"]["input"]
            if misfit := _misfit(ask.tool, edited):
                raise misfit
            ask.body.setdefault("edits", []).append(self._judge(ask, edited))
        raise UnavailableError("The run has ended")

    def _judge(self, ask: Ask, arguments: dict[str, Any]) -> dict[str, Any]:
        assert_exact(arguments, "The input")
        call = ToolCall(tool_name=ask.tool.name, arguments=deepcopy(arguments), id=ask.call.id)
        judged = given(identity=for_call(self.identity, call), summary=for_call(self.summary, call))
        if self.policy is not None:
            answer = self._consult(self.policy, deepcopy(call), ask.loop)
            judged |= {"holGuard": answer.fields} if isinstance(answer, HolGuardAnswer) else {"policy": verdict(answer)}
        return judged | {"input": call.arguments}

    def _consult(self, policy: Policy, call: ToolCall, loop: asyncio.AbstractEventLoop | None) -> object:
        def consult() -> object:
            answer = policy(call)
            if not inspect.isawaitable(answer):
                return answer
            in_time = asyncio.wait_for(answer, self.policy_timeout)
            return asyncio.run_coroutine_threadsafe(in_time, loop).result() if loop else asyncio.run(in_time)

        try:
            return in_thread(consult).result(self.policy_timeout)
        except (futures.TimeoutError, asyncio.TimeoutError):
            raise PolicyUnavailableError("The policy gave no verdict in time") from None
        except Exception as error:
            raise PolicyUnavailableError(f"The policy gave no verdict: {describe(error)}") from None


def withheld_by(error: Exception) -> Withheld:
    """Asking again cannot mend what is not valid."""
    return Withheld("denied" if isinstance(error, InvalidInputError) else "unavailable", describe(error))


def _misfit(tool: Tool, edited: object) -> InvalidInputError | None:
    if isinstance(edited, dict) and Draft202012Validator(tool.parameters).is_valid(edited):
        return None
    return InvalidInputError("A reviewer rejected this action, and their edit does not fit the tool's parameters")
