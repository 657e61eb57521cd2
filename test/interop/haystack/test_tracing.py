from contextlib import contextmanager

import pytest
from haystack import tracing
from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage

from loopgrid_temporal_haystack import LoopGridTemporal
from support import (
    QUESTION,
    Bank,
    agent,
    call,
    payloads_of,
    signed,
    start,
    tool,
    types_of,
)


class Backend(tracing.Tracer):
    def __init__(self):
        self.names, self.tags = [], {}

    @contextmanager
    def trace(self, operation_name, tags=None, parent_span=None):
        self.names.append(operation_name)
        yield BackendSpan(self.tags)

    def current_span(self):
        return None


class BackendSpan(tracing.Span):
    def __init__(self, tags):
        self.tags = tags

    def set_tag(self, key, value):
        self.tags[key] = value


def test_tracing_changes_only_when_asked(run):
    client, backend = LoopGridTemporal(), Backend()
    tracing.enable_tracing(backend)
    decision_id = start(client)
    run(agent([], client.agent_hooks(decision_id)))
    assert tracing.tracer.actual_tracer is backend
    assert payloads_of(signed(client, decision_id), "model_completed") == []


def test_a_model_call_commits_to_its_real_messages():
    client = LoopGridTemporal()
    client.enable_tracing()
    decision_id = start(client)
    answering = agent([], client.agent_hooks(decision_id))
    for question in ["one", "one", "two"]:
        answering.run(messages=[ChatMessage.from_user(question)])
    first, same, other = payloads_of(signed(client, decision_id), "model_completed")
    assert (first["model"], first["usage"], first["status"]) == ("scripted-1", {"input": 11, "output": 3}, "completed")
    assert first["request_commitment"] == same["request_commitment"] != other["request_commitment"]
    assert first["reply_commitment"] == other["reply_commitment"] != first["request_commitment"]
    assert "content" not in first


def test_a_failed_model_call_is_recorded_by_its_class_and_raised(run):
    def overloaded(_messages):
        raise TimeoutError("CANARY")

    client = LoopGridTemporal()
    client.enable_tracing()
    decision_id = start(client)
    with pytest.raises(TimeoutError, match="CANARY"):
        run(Agent(chat_generator=MockChatGenerator(response_fn=overloaded), hooks=client.agent_hooks(decision_id)))
    [turn] = payloads_of(signed(client, decision_id), "model_completed")
    assert (turn["status"], turn["error_type"]) == ("failed", "TimeoutError")
    assert "CANARY" not in str(turn)


def test_tool_spans_and_agents_without_the_hooks_yield_nothing(run):
    client, plain = LoopGridTemporal(), agent([Bank().tool], None, [call(amount=1)])
    client.enable_tracing()
    decision_id = start(client)
    inner = tool("delegate", lambda: plain.run(messages=QUESTION)["last_message"].text)
    run(agent([inner], {"before_llm": client.agent_hooks(decision_id)["before_llm"]}, [call("delegate")]))
    plain.run(messages=QUESTION)
    assert types_of(signed(client, decision_id))[2:] == ["model_completed", "model_completed"]


@pytest.mark.parametrize("content_tracing", [False, True])
def test_a_delegate_gets_what_it_would_get_alone(run, monkeypatch, content_tracing):
    monkeypatch.setattr(tracing.tracer, "is_content_tracing_enabled", content_tracing)
    client, alone, delegate = LoopGridTemporal(), Backend(), Backend()
    decision_id = start(client)
    refunding = agent([Bank().tool], client.agent_hooks(decision_id), [call(amount=1)])
    tracing.enable_tracing(alone)
    run(refunding)
    client.enable_tracing(delegate=delegate)
    run(refunding)
    assert (delegate.names, delegate.tags.keys()) == (alone.names, alone.tags.keys())
    assert ("haystack.agent.step.llm.input" in delegate.tags) == content_tracing
    assert len(payloads_of(signed(client, decision_id), "model_completed")) == 2


def test_the_facade_and_our_own_tracer_are_refused_as_delegates():
    client = LoopGridTemporal()
    client.enable_tracing()
    for delegate in [tracing.tracer, tracing.tracer.actual_tracer]:
        with pytest.raises(ValueError, match="concrete"):
            client.enable_tracing(delegate=delegate)
