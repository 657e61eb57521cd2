import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from haystack.components.agents.state import State
from haystack.tools import Tool
from haystack.tools.errors import ToolInvocationError

from .content import digest, disclose
from .errors import LoopGridError
from .reporter import Reporter

# HTTP libraries each have errors of their own for a timeout or a lost connection, which share no base class.
_CUT_NAMES = re.compile(r"Timeout|Cancelled|ConnectionReset|BrokenPipe|Disconnected|\b(Read|RemoteProtocol)Error")


@dataclass(frozen=True, eq=False)
class Grant:
    """The one permission to run a call."""

    #: Store it with the provider, so that a webhook can record the outcome.
    decision_id: str
    #: The same for a decision and its retries. Pass it to the provider.
    idempotency_key: str
    tool_name: str
    arguments: dict[str, Any] = field(repr=False)
    #: Whether `arguments` are a reviewer's edit.
    edited: bool
    _call: str = field(repr=False)
    _reporter: Reporter = field(repr=False)

    def report(self, part: str, value: object, **more: object) -> None:
        content = disclose(value, self._reporter.capture_content)
        event = {"tool": self.tool_name, "call": self._call, part: content, **more}
        self._reporter.report(self.decision_id, "tool_executed", "grant", lambda: event)

    def release(self) -> None:
        """Records that the tool never started. The grant stays spent."""
        self.report("error", "The tool was not started", errorType="NotStarted")


_current: ContextVar[Grant | None] = ContextVar("loopgrid_grant", default=None)


def current_grant() -> Grant:
    """Inside a guarded tool: the grant that it runs under."""
    if (grant := _current.get()) is None:
        raise LoopGridError("current_grant() works only inside a tool that a guard has let run")
    return grant


def gated(tool: Tool, grants: list[Grant], state: State | None = None) -> Tool:
    """A copy of the tool that runs once for each grant, on exactly its input, and reports how that went.

    Haystack skips `after_tool` when a tool's error ends the run, and lets later hooks change a call. This sees both.
    """
    unused = [grant for grant in grants if grant.tool_name == tool.name]
    lock = threading.Lock()

    @contextmanager
    def running(arguments: dict[str, Any]) -> Iterator[Grant]:
        with lock:
            grant = next((grant for grant in unused if _is_for(grant, tool, arguments)), None)
            if grant is None:
                _release_changed(unused, state)
                message = "Not run: a hook that comes after the guard changed this call, so it has no grant."
                raise ToolInvocationError(message, tool_name=tool.name)
            unused.remove(grant)
        outer = _current.set(grant)
        try:
            yield grant
        except BaseException as error:
            cause = error.__cause__ or error
            grant.report("error", cause, errorType=type(cause).__name__, uncertain=_was_cut(error))
            raise
        finally:
            _current.reset(outer)

    def invoke(**arguments: Any) -> Any:
        with running(arguments) as grant:
            output = tool.invoke(**arguments)
        grant.report("output", output)
        return output

    async def invoke_async(**arguments: Any) -> Any:
        with running(arguments) as grant:
            output = await tool.invoke_async(**arguments)
        grant.report("output", output)
        return output

    stand_in = copy(tool)
    vars(stand_in).update(invoke=invoke, invoke_async=invoke_async)
    return stand_in


def _was_cut(error: BaseException) -> bool:
    """A tool that is cancelled, timed out or cut off stops waiting for its provider, which may well have acted."""
    causes = [error]
    while (cause := causes[-1].__cause__) and cause not in causes:
        causes.append(cause)
    names = " ".join(kind.__name__ for cause in causes for kind in type(cause).__mro__)
    return any(not isinstance(cause, Exception) for cause in causes) or _CUT_NAMES.search(names) is not None


def _is_for(grant: Grant, tool: Tool, arguments: dict[str, Any]) -> bool:
    """The Agent adds some arguments of its own after the hooks."""
    added = {*(tool.inputs_from_state or {}).values(), "streaming_callback"} - grant.arguments.keys()
    states = {name for name, value in arguments.items() if isinstance(value, State)}
    own = {name: value for name, value in arguments.items() if name not in added | states}
    return digest(own) == digest({name: value for name, value in grant.arguments.items() if name not in states})


def _release_changed(unused: list[Grant], state: State | None) -> None:
    calls = state.data["messages"][-1].tool_calls if state else []
    pending = {(call.tool_name, digest(call.arguments)) for call in calls}
    for grant in [grant for grant in unused if (grant.tool_name, digest(grant.arguments)) not in pending]:
        unused.remove(grant)
        grant.release()
