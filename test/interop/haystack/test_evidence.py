"""The evidence hooks under real Agents."""

import asyncio
import json
import os
import threading
from importlib.metadata import version

import pytest
from haystack.components.agents import Agent
from haystack.components.agents.state import State
from haystack.hooks import FunctionHook
from haystack.tools.errors import ToolInvocationError
from haystack.utils import Secret

from loopgrid_temporal_haystack import EvidenceError, InvalidInputError, LoopGridTemporal, RefusedError
from support import (
    ALLOW,
    HOLD,
    QUESTION,
    Bank,
    agent,
    assert_complete,
    call,
    confirmation,
    lookup,
    payloads_of,
    signed,
    start,
    tool,
    types_of,
    unique,
)

START = ["decision_created", "policy_evaluated"]


@pytest.fixture
def client():
    """It records content, so that tests can read which call an event is about."""
    return LoopGridTemporal(capture_content=True)


def contents(view, event_type, part):
    return [
        (payload if part in ("input", "output") else payload["content"])[part]
        for payload in payloads_of(view, event_type)
    ]


def test_the_quickstart(run):
    client, bank = LoopGridTemporal(agent_id="support-agent"), Bank()
    client.enable_tracing()
    decision_id = start(client)
    run(agent([bank.tool], client.agent_hooks(decision_id), [call(amount=25)]))
    client.flush()
    client.assert_healthy()

    assert bank.runs == [{"amount": 25}]
    assert client.status(decision_id)["evidence"]["pending"] == 0
    ran = [*START, "model_completed", "tool_requested", "tool_executed", "model_completed"]
    assert types_of(signed(client, decision_id)) == ran

    client.record_outcome(decision_id, {"status": "succeeded", "external_reference": "r1"}, observer="billing-webhook")
    view = signed(client, decision_id)
    assert_complete(view)
    assert view["events"][-1]["actor"]["id"] == "billing-webhook"
    assert payloads_of(view, "tool_executed")[0]["status"] == "completed"
    assert payloads_of(view, "tool_requested")[0]["call"].endswith("/0/0/call-1")
    assert payloads_of(view, "decision_created")[0]["metadata"]["framework"] == "haystack"
    assert payloads_of(view, "decision_created")[0]["metadata"]["haystack_version"] == version("haystack-ai")


def confirmed(client, run, approved, answer):
    client.enable_tracing()
    bank, decision_id = Bank(), start(client, HOLD)

    def ask(_params):
        client.record_human_review(decision_id, reviewer="reviewer@example.com", approved=approved, reason="Looked")
        return answer

    run(agent([bank.tool], client.agent_hooks(decision_id, before_tool_prefix=[confirmation(ask)]), [call(amount=25)]))
    client.assert_healthy()
    return bank.runs, decision_id


@pytest.mark.parametrize(
    ("answer", "amount"), [({"action": "confirm"}, 25), ({"action": "modify", "new_tool_params": {"amount": 7}}, 7)]
)
def test_a_confirmed_call_is_recorded_with_its_final_arguments(client, run, answer, amount):
    runs, decision_id = confirmed(client, run, True, answer)
    client.record_outcome(decision_id, {"status": "succeeded"}, observer="billing-webhook")
    view = signed(client, decision_id)
    assert_complete(view)
    assert runs == contents(view, "tool_requested", "input") == [{"amount": amount}]
    assert types_of(view)[2:6] == ["model_completed", "human_approved", "tool_requested", "tool_executed"]
    assert contents(view, "tool_executed", "output") == [f"refunded {amount}"]
    [approval] = payloads_of(view, "human_approved")
    assert (approval["reviewer"], approval["identified_by"]) == ("reviewer@example.com", "vouched")


def test_a_rejected_call_leaves_no_tool_event(client, run):
    runs, decision_id = confirmed(client, run, False, {"action": "reject"})
    assert runs == []
    assert types_of(signed(client, decision_id)) == [*START, "model_completed", "human_rejected", "model_completed"]


def test_a_confirmation_is_no_review(client, run):
    decision_id = start(client, HOLD)
    hooks = client.agent_hooks(decision_id, before_tool_prefix=[confirmation(lambda _: {"action": "confirm"})])
    run(agent([Bank().tool], hooks, [call(amount=25)]))
    assert types_of(signed(client, decision_id)) == [*START, "incident_flagged", "incident_flagged"]


def test_only_a_voucher_may_record_a_review(client):
    decision_id = start(client, HOLD)
    for token, error in [("", InvalidInputError), (os.environ["LOOPGRID_TEMPORAL_TOKEN"], RefusedError)]:
        with pytest.raises(error, match="voucher"):
            LoopGridTemporal(voucher_token=token).record_human_review(decision_id, reviewer="me", approved=True)
    assert client.status(decision_id)["reviews"] == []


def test_a_step_with_a_refused_an_unknown_a_failing_and_an_allowed_call(client, run):
    bank, decision_id = Bank(), start(client)
    prefix = [confirmation(lambda params: {"action": "reject" if params["amount"] > 100 else "confirm"})]
    calls = [call(id="a", amount=900), call("broken", "b"), call("no_such_tool", "c"), call(id="d", amount=5)]
    hooks = client.agent_hooks(decision_id, before_tool_prefix=prefix)
    run(agent([bank.tool, tool("broken", lambda: 1 / 0)], hooks, calls))
    client.assert_healthy()
    view = signed(client, decision_id)
    assert bank.runs == [{"amount": 5}]
    assert [payload["tool"] for payload in payloads_of(view, "tool_requested")] == ["broken", "refund"]
    failed, completed = payloads_of(view, "tool_executed")
    assert (failed["status"], completed["status"]) == ("failed", "completed")
    assert "error_commitment" in failed and "error_commitment" not in completed


@pytest.mark.parametrize("ids", [("a", "b"), ("a", "a"), (None, None), ("\n", "x" * 500)])
def test_parallel_calls_that_finish_in_reverse_keep_their_results(client, run, ids):
    second_ended = threading.Event()

    def echo(word):
        if word == "first":
            assert second_ended.wait(10)
        second_ended.set()
        return word

    decision_id = start(client)
    calls = [call("echo", ids[0], word="first"), call("echo", ids[1], word="second")]
    run(agent([tool("echo", echo)], client.agent_hooks(decision_id), calls))
    view = signed(client, decision_id)
    asked = {each["call"]: each["input"]["word"] for each in payloads_of(view, "tool_requested")}
    assert asked == {each["call"]: each["output"] for each in payloads_of(view, "tool_executed")}
    assert list(asked.values()) == ["first", "second"]


@pytest.mark.parametrize("call_id", ["reused", None])
def test_equal_calls_in_later_steps_and_runs_are_events_of_their_own(client, run, call_id):
    decision_id, counter = start(client), iter(range(10))
    step = [call("count", call_id)]
    counting = agent([tool("count", lambda: str(next(counter)))], client.agent_hooks(decision_id), step, step)
    run(counting)
    run(counting)
    view = signed(client, decision_id)
    assert len({payload["call"] for payload in payloads_of(view, "tool_requested")}) == 4
    assert contents(view, "tool_executed", "output") == ["0", "1", "2", "3"]


def test_repeating_a_step_and_reordering_its_results_changes_nothing(client, run):
    def reverse_results(state: State):
        state.data["messages"][-2:] = state.data["messages"][:-3:-1]

    decision_id = start(client)
    hooks = {point: listed * 2 for point, listed in client.agent_hooks(decision_id).items()}
    hooks["after_tool"].insert(0, FunctionHook(reverse_results))
    run(agent([Bank().tool], hooks, [call(id="a", amount=1), call(id="b", amount=2)]))
    view = signed(client, decision_id)
    assert types_of(view) == [*START, "tool_requested", "tool_requested", "tool_executed", "tool_executed"]
    returns = [(each["call"][-1], each["output"]) for each in payloads_of(view, "tool_executed")]
    assert returns == [("a", "refunded 1"), ("b", "refunded 2")]


def test_a_hook_that_ends_the_run_leaves_no_tool_event(client, run):
    decision_id = start(client)
    hooks = client.agent_hooks(decision_id, before_tool_prefix=[confirmation(lambda _: 1 / 0)])
    with pytest.raises(ZeroDivisionError):
        run(agent([Bank().tool], hooks, [call(amount=25)]))
    assert types_of(signed(client, decision_id)) == START


def test_a_tool_that_ends_the_run_leaves_its_request_open(client, run):
    decision_id = start(client)
    hooks = client.agent_hooks(decision_id)
    with pytest.raises(ToolInvocationError):
        run(agent([tool("refund", lambda: 1 / 0)], hooks, [call()], raise_on_tool_invocation_failure=True))
    assert types_of(signed(client, decision_id)) == [*START, "tool_requested"]
    assert client.status(decision_id)["state"] == "executing"


def test_a_hook_in_the_wrong_place_is_a_fault(client, run):
    decision_id = start(client)
    hooks = client.agent_hooks(decision_id)
    hooks["before_tool"].append(confirmation(lambda _: {"action": "modify", "new_tool_params": {"amount": 7}}))
    run(agent([Bank().tool], hooks, [call(amount=25)]))
    with pytest.raises(EvidenceError, match="before_tool_prefix"):
        client.assert_healthy()


def test_a_digest_made_here_matches_the_servers_own(run):
    client, arguments = LoopGridTemporal(), {"amount": 25.0, "fee": 1e-7, "é": ["💶\u2028\x7f", None, True], "z": 0.1}
    decision_id = start(client, proposed_action={"tool": "refund", "input": arguments})
    run(agent([Bank().tool], client.agent_hooks(decision_id), [call(**arguments)]))
    [request] = payloads_of(signed(client, decision_id), "tool_requested")
    assert request["input_commitment"] == client.status(decision_id)["action"]["inputCommitment"]


def test_only_digests_leave_the_process(front, run):
    client = LoopGridTemporal(url=front.url)
    client.enable_tracing()
    decision_id = start(client)
    tools = [tool("echo", lambda note: note), tool("broken", lambda note: 1 / 0)]
    run(agent(tools, client.agent_hooks(decision_id), [call("echo", note="CANARY"), call("broken", note="CANARY")]))
    assert len(payloads_of(signed(client, decision_id), "tool_executed")) == 2
    assert "sha256" in "".join(front.bodies)
    assert not any(secret in "".join(front.bodies) for secret in ["CANARY", "duplicate charge", "division"])


def test_content_that_is_too_big_is_recorded_as_its_commitment(client, run):
    decision_id = start(client)
    run(agent([tool("read", lambda: "x" * 3_000_000)], client.agent_hooks(decision_id), [call("read")]))
    [executed] = payloads_of(signed(client, decision_id), "tool_executed")
    assert "output_commitment" in executed and not {"content", "output"} & executed.keys()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"agent": {"version": "1"}}, "agent.id"),
        ({"agent": None}, "agent"),
        ({"authority": {}}, "authority"),
        ({"model": {"provider": "openai"}}, "model.name"),
        ({"context": {}}, "context"),
        ({"proposed_action": {}}, "proposed_action"),
        ({"policy": {"decision": "auto_allowed"}}, "an id or a version"),
        ({"policy": {**ALLOW, "decision": "maybe"}}, "policy.decision"),
        ({"context": {"tags": {"a"}}}, "set"),
    ],
)
def test_a_decision_that_is_not_valid_is_refused(client, change, named):
    with pytest.raises(ValueError, match=named):
        start(client, **change)


def test_no_policy_and_no_call_leave_no_event(run):
    client = LoopGridTemporal(agent_id="named-once")
    decision_id = start(client, None, agent=None, decision_id=f"ticket/é {unique()}")
    run(agent([Bank().tool], client.agent_hooks(decision_id)))
    [created] = signed(client, decision_id)["events"]
    assert (created["event_type"], created["actor"]["id"]) == ("decision_created", "named-once")


def test_concurrent_runs_keep_their_decisions_apart(client):
    client.enable_tracing()
    together = threading.Barrier(4, timeout=20)
    meet = tool("meet", lambda number: str(together.wait() * 0 + number))
    ids = [start(client) for _ in range(4)]
    agents = [agent([meet], client.agent_hooks(each), [call("meet", number=n)]) for n, each in enumerate(ids)]

    async def two_threads_and_two_tasks():
        threads = [asyncio.to_thread(each.run, messages=QUESTION) for each in agents[:2]]
        await asyncio.gather(*threads, *(each.run_async(messages=QUESTION) for each in agents[2:]))

    asyncio.run(two_threads_and_two_tasks())
    for number, decision_id in enumerate(ids):
        view = signed(client, decision_id)
        assert contents(view, "tool_executed", "output") == [str(number)]
        first, _last = contents(view, "model_completed", "response")
        assert first[0]["content"][0]["tool_call"]["arguments"] == {"number": number}


@pytest.mark.parametrize("wrap", [str, Secret.from_token])
def test_an_agent_is_saved_without_its_tokens_and_loaded(monkeypatch, wrap):
    monkeypatch.setenv("HAYSTACK_DESERIALIZATION_ALLOWLIST", "loopgrid_temporal_haystack,support")
    tokens = [os.environ["LOOPGRID_TEMPORAL_TOKEN"], os.environ["LOOPGRID_TEMPORAL_VOUCHER_TOKEN"]]
    client = LoopGridTemporal(token=wrap(tokens[0]), voucher_token=wrap(tokens[1]))
    decision_id = start(client)
    saved = json.dumps(agent([tool("lookup", lookup)], client.agent_hooks(decision_id), [call("lookup")]).to_dict())
    assert not any(token in saved for token in tokens)

    loaded = Agent.from_dict(json.loads(saved))
    loaded.run(messages=QUESTION)
    [shared] = {hook.client for listed in loaded.hooks.values() for hook in listed}
    assert types_of(signed(shared, decision_id)) == [*START, "tool_requested", "tool_executed"]
