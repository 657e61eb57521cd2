"""The hooks that only observe. They change nothing in the Agent's state, do no I/O and never raise."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from haystack import default_from_dict, default_to_dict
from haystack.components.agents.state import State
from haystack.dataclasses import ChatMessage, ToolCall, ToolCallResult

from .content import disclose, model_turn
from .errors import describe
from .tracing import model_listener

if TYPE_CHECKING:
    from .client import LoopGridTemporal


@dataclass
class _Run:
    """Steps count from 0 in each run, and call ids can repeat, so a call is known by its run, step and position."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    #: The message whose calls were last reported as requested, and its place in the history.
    requested: tuple[int, ChatMessage] | None = None


_runs: weakref.WeakKeyDictionary[State, _Run] = weakref.WeakKeyDictionary()


class _EvidenceHook:
    allowed_hook_points: ClassVar[tuple[str, ...]]

    def __init__(self, client: LoopGridTemporal, decision_id: str) -> None:
        self.client = client
        self.decision_id = decision_id
        self._capture = client.reporter.capture_content

    def run(self, state: State) -> None:
        try:
            run = _runs.get(state) or _runs.setdefault(state, _Run())
            self._observe(state, run, f"{run.id}/{state.data.get('step_count', 0)}")
        except Exception as error:
            self._fail(f"{type(self).__name__} met {describe(error)}")

    async def run_async(self, state: State) -> None:
        self.run(state)

    def to_dict(self) -> dict[str, Any]:
        return default_to_dict(self, client=self.client, decision_id=self.decision_id)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> _EvidenceHook:
        return default_from_dict(cls, data)

    def _observe(self, state: State, run: _Run, step: str) -> None:
        raise NotImplementedError

    def _report(self, event_type: str, name: str, compose: Callable[[], dict[str, Any]]) -> None:
        self.client.reporter.report(self.decision_id, event_type, name, compose)

    def _fail(self, reason: str) -> None:
        self.client.reporter.sender.fail(self.decision_id, reason)


class ModelHook(_EvidenceHook):
    """Tells the tracer, which sees no state, which decision the coming model call belongs to."""

    allowed_hook_points = ("before_llm",)

    def _observe(self, state: State, run: _Run, step: str) -> None:
        def listen(request: list[ChatMessage], replies: list[ChatMessage], error: BaseException | None) -> None:
            failure = {} if error is None else {"errorType": type(error).__name__}
            self._report("model_completed", step, lambda: model_turn(request, replies, self._capture) | failure)

        model_listener.set(listen)


class ToolRequestHook(_EvidenceHook):
    """Reports the calls that are about to run. It comes after every hook that changes or removes calls."""

    allowed_hook_points = ("before_tool",)

    def _observe(self, state: State, run: _Run, step: str) -> None:
        messages = state.data.get("messages") or []
        run.requested = (len(messages) - 1, messages[-1]) if messages and messages[-1].tool_calls else None
        for name, call in _runnable_calls(state, run, step):
            self._report("tool_requested", name, partial(self._request, name, call))

    def _request(self, name: str, call: ToolCall) -> dict[str, Any]:
        return _naming(name, call) | {"input": disclose(call.arguments, self._capture)}


class ToolResultHook(_EvidenceHook):
    """Reports what the requested calls returned. It comes before any hook that rewrites results."""

    allowed_hook_points = ("after_tool",)

    def _observe(self, state: State, run: _Run, step: str) -> None:
        place, requested = run.requested or (-1, None)
        since = state.data["messages"][place:]
        if requested and since[:1] != [requested]:
            return self._fail("a later hook changed calls that were reported; pass it in before_tool_prefix")
        results = [result for message in since[1:] for result in message.tool_call_results]
        for name, call in _runnable_calls(state, run, step):
            result = next((result for result in results if result.origin == call), None)
            if result is None:
                self._fail(f"the call {name} has no result")
            else:
                results.remove(result)
                self._report("tool_executed", name, partial(self._result, name, result))

    def _result(self, name: str, result: ToolCallResult) -> dict[str, Any]:
        return _naming(name, result.origin) | {
            "error" if result.error else "output": disclose(result.result, self._capture)
        }


def _runnable_calls(state: State, run: _Run, step: str) -> list[tuple[str, ToolCall]]:
    """A call to a tool that the Agent does not have gets an error as its result, but nothing runs."""
    known = {tool.name for tool in state.data.get("tools") or []}
    calls = run.requested[1].tool_calls if run.requested else []
    return [(f"{step}/{position}", call) for position, call in enumerate(calls) if call.tool_name in known]


def _naming(name: str, call: ToolCall) -> dict[str, Any]:
    has_usable_id = isinstance(call.id, str) and call.id.isprintable() and 0 < len(call.id) <= 100
    return {"tool": call.tool_name, "call": f"{name}/{call.id}" if has_usable_id else name}
