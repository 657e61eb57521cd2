import asyncio
import json
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeVar

from haystack.components.agents.state import State, replace_values
from haystack.core.errors import DeserializationError, SerializationError
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import Tool

from .api import decision_path, given
from .content import model_turn
from .errors import InvalidInputError
from .grants import Grant, gated
from .judge import MISFIT, fits_parameters
from .seeker import Ask, GrantSeeker, Withheld, withheld_by
from .threads import in_thread

T = TypeVar("T")
#: By the call's position in its message.
Answers = dict[int, Grant | Withheld]

_LEADS = {
    "pending": "Not run: this call is held for review. Do not try another way. It can be made again once approved.",
    "denied": "Not run: this call is denied.",
    "spent": "Not run again.",
    "unavailable": "Not run: this call could not be checked. It can be tried again.",
}
_NOT_SAVED = "A guard holds functions, so it cannot be saved. Add it after loading, with Agent.clone(hooks=…)"

logger = logging.getLogger(__package__)


@dataclass(frozen=True)
class Executed:
    decision_id: str
    output: Any = field(repr=False)
    status: Literal["executed"] = "executed"


class GuardHook:
    """Lets a call run only with its decision's one grant. `LoopGridTemporal.guard` makes one."""

    allowed_hook_points = ("before_tool",)

    def __init__(self, seeker: GrantSeeker, *, scope: str | None, unguarded: Collection[str], wait: float) -> None:
        self._seeker = seeker
        self._scope = scope
        self._unguarded = {unguarded} if isinstance(unguarded, str) else set(unguarded)
        self._wait = wait

    def run(self, state: State) -> None:
        with self._deciding(state, None) as answers:
            self._apply(state, answers.result())

    async def run_async(self, state: State) -> None:
        with self._deciding(state, asyncio.get_running_loop()) as answers:
            self._apply(state, await asyncio.wrap_future(answers))

    def resume(self, decision_id: str, tool: Tool) -> Executed | Withheld:
        """Runs a held call on its sealed input, with no Agent, if it has been approved. A tool's error is raised."""
        return self._run_alone(Ask(tool, None, "resume", decision_id))

    def retry(self, decision_id: str, tool: Tool, arguments: dict[str, Any]) -> Executed | Withheld:
        """Runs a call again, with no Agent, if its run is known to have had no effect. A tool's error is raised."""
        return self._run_alone(Ask(tool, ToolCall(tool.name, arguments), "retry", decision_id))

    def to_dict(self) -> dict[str, Any]:
        raise SerializationError(_NOT_SAVED)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "GuardHook":
        raise DeserializationError(_NOT_SAVED)

    def _run_alone(self, ask: Ask) -> Executed | Withheld:
        tool, reporter = ask.tool, self._seeker.reporter
        if tool.inputs_from_state:
            raise InvalidInputError(f"{tool.name} takes inputs from an Agent's state, so only an Agent can run it")

        def take() -> Grant | Withheld:
            # The report of a run that failed may still be on its way.
            reporter.sender.drain(ask.origin, reporter.api.timeout)
            if reporter.api.request(decision_path(ask.origin), repeat=True)["action"].get("tool") != tool.name:
                raise InvalidInputError(f"The decision is about another tool than {tool.name}")
            if ask.call and not fits_parameters(tool, ask.call.arguments):
                raise InvalidInputError(MISFIT)
            self._seeker.judge_afresh(ask)
            return self._seeker.take(ask)

        answer = _or_withheld(take)
        if isinstance(answer, Withheld):
            return answer
        once, arguments = gated(tool, [answer]), deepcopy(answer.arguments)
        if tool.function is None:
            return Executed(answer.decision_id, in_thread(lambda: asyncio.run(once.invoke_async(**arguments))).result())
        return Executed(answer.decision_id, once.invoke(**arguments))

    @contextmanager
    def _deciding(self, state: State, loop: asyncio.AbstractEventLoop | None) -> Iterator["Future[Answers]"]:
        context = state.data.get("hook_context") or {}
        scope = context.get("loopgrid_scope", self._scope)
        if scope is None or not str(scope).strip():
            raise InvalidInputError(
                'A guard needs a scope, such as the id of the ticket: pass hook_context={"loopgrid_scope": …} to run()'
            )
        common = given(
            scope=str(scope),
            requestedBy=context.get("loopgrid_requested_by"),
            reviewContext=context.get("loopgrid_review_context"),
        )
        messages = list(state.data.get("messages") or [])
        tools = {tool.name: tool for tool in state.data["tools"]}
        calls = messages[-1].tool_calls if messages else []
        guarded = {position: call for position, call in enumerate(calls) if call.tool_name not in self._unguarded}
        abandoned = threading.Event()
        asks = {
            position: Ask(tools[call.tool_name], call, "calls", str(scope), dict(common), loop, abandoned)
            for position, call in guarded.items()
            if call.tool_name in tools
        }
        # Leaving these to the Agent would let them run if another hook had only hidden their tool from the state.
        unknown = Withheld("denied", f"There is no such tool. The tools are: {', '.join(tools)}")
        answers = in_thread(lambda: dict.fromkeys(guarded, unknown) | self._decide(messages, asks))
        try:
            yield answers
        except BaseException:
            abandoned.set()
            answers.add_done_callback(_release)
            raise

    def _decide(self, messages: list[ChatMessage], asks: dict[int, Ask]) -> Answers:
        """No grant is taken until every call is judged and every wait is over, so none ages while a sibling waits."""
        seeker, until = self._seeker, time.monotonic() + self._wait

        def prepare(position: int) -> Withheld | None:
            ask = asks[position]
            ask.fields = seeker.about | seeker.judge.declare(messages[-1].tool_calls[position], ask.loop) | ask.fields
            ask.fields["modelTurn"] = model_turn(messages[:-1], messages[-1:], seeker.reporter.capture_content)
            seeker.judge_afresh(ask)
            return seeker.await_review(ask, until)

        withheld = _find_withheld(asks, prepare)
        if any(ask.held_id for ask in asks.values()):
            # The whole step has waited, and the policy may have changed its mind about any of its calls.
            withheld |= _find_withheld(asks.keys() - withheld, lambda position: seeker.judge_afresh(asks[position]))
        return _each(asks.keys() - withheld, lambda position: seeker.take(asks[position])) | withheld

    def _apply(self, state: State, answers: Answers) -> None:
        grants = _grants_in(answers)
        # This list is the one that the Agent runs the step's calls from. It makes a new one for each step.
        tools = state.data["tools"]
        tools[:] = [tool if tool.name in self._unguarded else gated(tool, grants, state) for tool in tools]
        if answers:
            *earlier, pending = state.data["messages"]
            state.set("messages", [*earlier, *_rewritten(pending, answers)], handler_override=replace_values)


def _or_withheld(work: Callable[[], T]) -> T | Withheld:
    try:
        return work()
    except Exception as error:
        withheld = withheld_by(error)
        logger.warning("A guarded call was not run: %s", withheld.reason)
        return withheld


def _each(positions: Iterable[int], work: Callable[[int], T]) -> dict[int, T | Withheld]:
    started = {position: in_thread(partial(_or_withheld, partial(work, position))) for position in positions}
    return {position: future.result() for position, future in started.items()}


def _find_withheld(positions: Iterable[int], work: Callable[[int], Withheld | None]) -> dict[int, Withheld]:
    return {position: answer for position, answer in _each(positions, work).items() if answer}


def _grants_in(answers: Answers) -> list[Grant]:
    return [answer for answer in answers.values() if isinstance(answer, Grant)]


def _release(answers: "Future[Answers]") -> None:
    for grant in [] if answers.exception() else _grants_in(answers.result()):
        grant.release()


def _rewritten(pending: ChatMessage, answers: Answers) -> list[ChatMessage]:
    """The Agent runs the calls of the last message only, so refused calls and their results go before it."""
    refused, refusals, notes, surviving = [], [], [], []
    for position, call in enumerate(pending.tool_calls):
        answer = answers.get(position)
        if isinstance(answer, Withheld):
            refused.append(call)
            refusals.append(_refusal(call, answer))
            continue
        surviving.append(replace(call, arguments=deepcopy(answer.arguments)) if answer else call)
        if answer and answer.edited:
            notes.append(ChatMessage.from_user(_edit_note(call, answer.arguments)))
    if not refused and surviving == pending.tool_calls:
        return [pending]

    def holding(calls: list[ToolCall]) -> list[ChatMessage]:
        text, meta, name, reasoning = pending.text, pending.meta, pending.name, pending.reasoning
        return [ChatMessage.from_assistant(text, meta, name, calls, reasoning=reasoning)] if calls else []

    return [*holding(refused), *refusals, *notes, *holding(surviving)]


def _refusal(call: ToolCall, answer: Withheld) -> ChatMessage:
    note = "" if answer.edited_input is None else f" {_edit_note(call, answer.edited_input)}"
    text = f"{_LEADS[answer.status]} {answer.reason.rstrip('.')}.{note}"
    meta = {"loopgrid": {"status": answer.status, "decision_id": answer.decision_id}}
    return ChatMessage.from_tool(text, origin=call, error=True, meta=meta)


def _edit_note(call: ToolCall, edited: object) -> str:
    return f"A reviewer changed the input of {call.tool_name} to {json.dumps(edited, ensure_ascii=False)}."
