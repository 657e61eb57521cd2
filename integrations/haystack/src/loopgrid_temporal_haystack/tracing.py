from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from haystack.dataclasses import ChatMessage
from haystack.tracing import Span, Tracer
from haystack.tracing.tracer import NullTracer, ProxyTracer

from .errors import InvalidInputError

_STEP = "haystack.agent.step"
_MODEL_CALL = "haystack.agent.step.llm"

ModelListener = Callable[[list[ChatMessage], list[ChatMessage], BaseException | None], None]

#: Who is told of the current step's model call: its request, and its replies or its error.
model_listener: ContextVar[ModelListener | None] = ContextVar("loopgrid_model_listener", default=None)


class _ModelSpan(Span):
    """Sees the messages whether or not content tracing is on. The delegate gets them only as it would have alone."""

    def __init__(self, inner: Span) -> None:
        self._inner = inner
        self.request: list[ChatMessage] = []
        self.replies: list[ChatMessage] = []

    def set_tag(self, key: str, value: Any) -> None:
        self._inner.set_tag(key, value)

    def set_content_tag(self, key: str, value: Any) -> None:
        if key == f"{_MODEL_CALL}.input":
            self.request = list(value["messages"])
        elif key == f"{_MODEL_CALL}.output":
            self.replies = value.get("replies", [])
        self._inner.set_content_tag(key, value)

    def raw_span(self) -> Any:
        return self._inner.raw_span()

    def get_correlation_data_for_logs(self) -> dict[str, Any]:
        return self._inner.get_correlation_data_for_logs()


class EvidenceTracer(Tracer):
    """Reports the model calls of Agents that have the evidence hooks, and passes every span on to `delegate`."""

    def __init__(self, delegate: Tracer | None = None) -> None:
        if isinstance(delegate, (ProxyTracer, EvidenceTracer)):
            raise InvalidInputError(
                f"delegate must be a concrete tracing backend, not a {type(delegate).__name__}: "
                "haystack.tracing.tracer would call back into this tracer, and a second one would report twice"
            )
        self._delegate = NullTracer() if delegate is None else delegate

    @contextmanager
    def trace(
        self, operation_name: str, tags: dict[str, Any] | None = None, parent_span: Span | None = None
    ) -> Iterator[Span]:
        with self._delegate.trace(operation_name, tags=tags, parent_span=parent_span) as span:
            if operation_name == _STEP:
                yield from _own_step(span)
            elif operation_name == _MODEL_CALL and (listener := model_listener.get()):
                yield from _model_call(_ModelSpan(span), listener)
            else:
                yield span

    def current_span(self) -> Span | None:
        return self._delegate.current_span()


def _own_step(span: Span) -> Iterator[Span]:
    """A step starts with no listener, so that an Agent without the hooks never reports under another's decision."""
    outer = model_listener.set(None)
    try:
        yield span
    finally:
        model_listener.reset(outer)


def _model_call(span: _ModelSpan, listener: ModelListener) -> Iterator[Span]:
    try:
        yield span
    except BaseException as error:
        listener(span.request, [], error)
        raise
    listener(span.request, span.replies, None)
