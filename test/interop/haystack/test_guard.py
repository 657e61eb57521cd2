"""The guard hook with Python policies."""

import asyncio
import json
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from haystack.components.agents.state import State
from haystack.dataclasses import ChatMessage
from haystack.hooks import FunctionHook
from haystack.tools import Tool, Toolset
from haystack.tools.errors import ToolInvocationError

from guarding import GrantedBank, client, guard, guarded, hold
from loopgrid_temporal_haystack import LoopGridError, LoopGridTemporal, current_grant
from support import (
    ALLOW,
    QUESTION,
    Bank,
    agent,
    call,
    confirmation,
    fates_of,
    lookup,
    payloads_of,
    read_proposal,
    results_of,
    review,
    signed,
    start,
    tool,
    types_of,
    unique,
)


@pytest.fixture
def bank():
    return GrantedBank()


def test_an_allowed_call_stays_and_runs_once(run, bank):
    refunding = guarded(bank, guard(), [call(amount=25.0)])
    assert run(refunding)["messages"] == run(agent([Bank().tool], None, [call(amount=25.0)]))["messages"]
    assert [fate["status"] for fate in fates_of(run(refunding))] == ["spent"]
    assert repr(bank.runs) == "[{'amount': 25.0}]"
    bank.assert_completes()
    assert refunding.tools == [bank.tool] and "invoke" not in vars(bank.tool)
    with pytest.raises(LoopGridError):
        current_grant()


def test_denied_and_held_calls_are_removed_and_their_siblings_run(run, bank):
    calls = [call(id=None, amount=amount) for amount in (5000, 25, 250, 25)] + [call("lookup"), call("no_such_tool")]
    hooks = {"before_tool": [guard(unguarded=["lookup"])]}
    result = run(agent(Toolset([bank.tool, tool("lookup", lookup)]), hooks, calls))
    assert bank.runs == [{"amount": 25}]
    assert sorted(fate["status"] for fate in fates_of(result)) == ["denied", "denied", "pending", "spent"]
    told = {each.origin.arguments.get("amount", each.origin.tool_name): each for each in results_of(result)}
    assert told[5000].error and told[5000].result.startswith("Not run: this call is denied. The policy blocked")
    assert told[250].error and told[250].result.startswith("Not run: this call is held for review")
    assert (told["lookup"].result, told["no_such_tool"].error) == ("found", True)
    assert sum(len(message.tool_calls) for message in result["messages"]) == len(results_of(result)) == len(calls)


@pytest.mark.parametrize("approved", [True, False])
def test_a_held_call_runs_only_after_approval(run, bank, approved):
    refunding = guarded(bank, guard(), [call(amount=250)])
    decision_id = hold(run, refunding)
    assert (hold(run, refunding), bank.runs) == (decision_id, [])
    review(decision_id, approved=approved, reason="Looked at it")
    result = run(refunding)
    run(refunding)
    if approved:
        assert bank.runs == [{"amount": 250}]
        bank.assert_completes()
    else:
        assert bank.runs == [] and "Looked at it" in results_of(result)[0].result


def test_a_reviewers_edit_runs_in_place_of_the_call_and_the_model_is_told(run, bank):
    refunding = guarded(bank, guard(identity=lambda call: call.arguments["order"]), [call(amount=250, order=unique())])
    edit = {"amount": 7, "order": unique()}
    review(hold(run, refunding), approved=False, suggestedInput=edit)
    _question, note, changed, *_ = run(refunding)["messages"]
    assert bank.runs == [edit] == [changed.tool_call.arguments]
    assert note.text == f"A reviewer changed the input of refund to {json.dumps(edit)}."
    run(refunding)
    bank.assert_completes()


@pytest.mark.parametrize(
    ("edit", "status", "told"),
    [
        ({"amount": 9000}, "denied", "9000"),
        ({"amount": 200}, "pending", "200"),
        ({"amount": "7"}, "denied", "does not fit"),
        ([7], "denied", "does not fit"),
    ],
)
def test_an_edit_goes_through_the_schema_and_the_policy(run, bank, edit, status, told):
    bank.tool = Tool("refund", "", {"type": "object", "properties": {"amount": {"type": "number"}}}, bank.refund)
    refunding = guarded(bank, guard(), [call(amount=250)])
    review(hold(run, refunding), approved=False, suggestedInput=edit)
    result = run(refunding)
    assert (bank.runs, fates_of(result)[0]["status"]) == ([], status)
    assert told in results_of(result)[0].result


@pytest.mark.parametrize("kind", ["function", "async_function"])
def test_resume_runs_an_approved_call_with_no_agent(bank, kind):
    decision_id = hold(lambda each: each.run(messages=QUESTION), guarded(bank, guard(), [call(amount=250)]))
    refund, elsewhere = tool("refund", **{kind: getattr(bank.tool, kind)}), guard()
    assert elsewhere.resume(decision_id, refund).status == "pending"
    review(decision_id, approved=True)
    assert elsewhere.resume(decision_id, tool("lookup", lookup)).status == "denied"
    assert elsewhere.resume(decision_id, refund).output == "refunded 250"
    assert elsewhere.resume(decision_id, refund).status == "spent"
    bank.assert_completes()


def test_waiting_for_a_review_holds_no_grant_and_does_not_block_the_loop(bank, front):
    scope = unique()
    hook, checked = guard(of=LoopGridTemporal(url=front.url), wait=60), queue.Queue()
    decision_id = hold(lambda each: each.run(messages=QUESTION), guarded(bank, guard(scope=scope), [call(amount=250)]))

    def note(_path, forward):
        answer = forward()
        if json.loads(answer[1]).get("status") == "authorized":
            checked.put(json.loads(answer[1]))
        return answer

    front.intercept = note

    async def approve_meanwhile():
        refunding = guarded(bank, hook, [call(id="a", amount=250), call(id="b", amount=25)])
        running = asyncio.create_task(refunding.run_async(QUESTION, hook_context={"loopgrid_scope": scope}))
        sibling = await asyncio.to_thread(checked.get, timeout=20)
        assert client.status(sibling["decisionId"])["state"] == "authorized"
        review(decision_id, approved=True)
        return await running

    assert fates_of(asyncio.run(approve_meanwhile())) == []
    assert sorted(each["amount"] for each in bank.runs) == [25, 250]


def test_a_wait_that_runs_out_leaves_the_call_held(run, bank):
    hold(run, guarded(bank, guard(wait=0.2), [call(amount=250)]))


def test_a_cancelled_run_reports_the_grant_that_it_will_not_use(bank, front):
    own, answers, cancelled = LoopGridTemporal(url=front.url), queue.Queue(), threading.Event()

    def late(_path, forward):
        answer = forward()
        answers.put(json.loads(answer[1]))
        cancelled.wait(20)
        return answer

    async def cancel_once_granted():
        running = asyncio.create_task(guarded(bank, guard(of=own), [call(amount=25)]).run_async(QUESTION))
        granted = await asyncio.to_thread(answers.get, timeout=20)
        running.cancel()
        await asyncio.wait([running])
        return granted["decisionId"]

    front.intercept = late
    decision_id = asyncio.run(cancel_once_granted())
    cancelled.set()
    assert answers.get(timeout=20)["results"][0]["status"] != "refused"
    assert bank.runs == []
    assert payloads_of(signed(client, decision_id), "tool_executed")[0]["error_type"] == "NotStarted"


def test_racing_agents_share_one_run(bank):
    hook = guard()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: guarded(bank, hook, [call(amount=25)]).run(messages=QUESTION), range(6)))
    assert bank.runs == [{"amount": 25}]


def test_scope_identity_and_repeatable_say_what_is_one_action(run, bank):
    def runs_of(hook, *steps, **context):
        before = len(bank.runs)
        run(guarded(bank, hook, *steps), hook_context=context)
        return len(bank.runs) - before

    one, order = [call(amount=1)], unique()
    plain, repeatable, named = guard(), guard(repeatable=True), guard(identity=order)
    assert [runs_of(plain, one, one), runs_of(plain, one, loopgrid_scope=unique())] == [1, 1]
    assert [runs_of(repeatable, one, one), runs_of(repeatable, one + one)] == [2, 2]
    assert [runs_of(named, one), runs_of(named, [call(amount=2)], loopgrid_scope=unique())] == [1, 0]
    with pytest.raises(ValueError, match="loopgrid_scope"):
        runs_of(guard(scope=None), one)


def test_the_person_who_asked_cannot_approve(bank):
    result = guarded(bank, guard(), [call(amount=250)]).run(QUESTION, hook_context={"loopgrid_requested_by": "ann"})
    with pytest.raises(LoopGridError, match="asked for this action"):
        client.record_human_review(fates_of(result)[0]["decision_id"], reviewer="Ann", approved=True)


@pytest.mark.parametrize(("context", "expected"), [({}, "Wants 250"), ({"loopgrid_review_context": "Twice"}, "Twice")])
def test_the_reviewer_is_given_the_review_context(bank, context, expected):
    hook = guard(review_context=lambda call: f"Wants {call.arguments['amount']}")
    result = guarded(bank, hook, [call(amount=250)]).run(QUESTION, hook_context=context)
    assert read_proposal(fates_of(result)[0]["decision_id"])["reviewContext"] == expected


def test_an_async_policy_that_changes_its_copy_changes_nothing(run, bank):
    async def meddling(call):
        call.arguments["amount"] = 9000
        return ALLOW

    run(guarded(bank, guard(meddling, outcome="none"), [call(amount=25)]))
    assert bank.runs == [{"amount": 25}]
    client.assert_healthy()
    assert client.status(bank.grants[0].decision_id)["state"] == "complete"


@pytest.mark.parametrize("changed", [{"amount": 9000}, {"amount": True}, {"amount": 1, "to": "another account"}, {}])
def test_a_call_that_a_later_hook_changes_does_not_run(run, bank, changed):
    def change(state: State):
        state.data["messages"][-1] = ChatMessage.from_assistant(tool_calls=[call(**changed)])

    hook = guard()
    result = run(agent([bank.tool], {"before_tool": [hook, FunctionHook(change)]}, [call(amount=1)]))
    assert bank.runs == [] and "has no grant" in results_of(result)[0].result
    client.assert_healthy()
    assert "already ran and failed" in results_of(run(guarded(bank, hook, [call(amount=1)])))[0].result


def test_it_judges_what_earlier_hooks_left_and_works_beside_the_evidence_hooks(run, bank):
    lower, decision_id = confirmation(lambda _: {"action": "modify", "new_tool_params": {"amount": 7}}), start(client)
    with pytest.raises(ValueError, match="last"):
        client.agent_hooks(decision_id, before_tool_prefix=[guard(), lower])
    run(agent([bank.tool], client.agent_hooks(decision_id, before_tool_prefix=[lower, guard()]), [call(amount=5000)]))
    assert bank.runs == [{"amount": 7}]
    bank.assert_completes()
    assert types_of(signed(client, decision_id))[2:] == ["tool_requested", "tool_executed"]


def test_inputs_from_state_still_reach_the_tool(run):
    def refund(amount, shop, state: State):
        return f"{amount} {shop} {state.data['step_count']}"

    tools = [tool("refund", refund, inputs_from_state={"shop": "shop"})]
    refunding = agent(tools, {"before_tool": [guard()]}, [call(amount=1)], state_schema={"shop": {"type": str}})
    assert results_of(run(refunding, shop="north"))[0].result == "1 north 0"


def test_a_tool_error_that_ends_the_run_is_recorded_and_so_is_its_sibling(run):
    ids = {}

    def divide(amount):
        ids[amount] = current_grant().decision_id
        return 1 / amount

    calls, hooks = [call(amount=0), call(amount=1)], {"before_tool": [guard()]}
    with pytest.raises(ToolInvocationError):
        run(agent([tool("refund", divide)], hooks, calls, raise_on_tool_invocation_failure=True))
    [failed], [completed] = (payloads_of(signed(client, ids[amount]), "tool_executed") for amount in (0, 1))
    assert (failed["status"], failed["error_type"], completed["status"]) == ("failed", "ZeroDivisionError", "completed")


def test_a_tool_that_another_hook_hides_from_the_state_does_not_run_unguarded(run, bank):
    def hide(state: State):
        state.set("tools", [])

    result = run(agent([bank.tool], {"before_tool": [FunctionHook(hide), guard()]}, [call(amount=5000)]))
    assert (bank.runs, fates_of(result)[0]["status"]) == ([], "denied")


def test_a_return_is_recorded_even_if_its_output_cannot_be_read(run):
    own, circular, ids = LoopGridTemporal(), [], []
    circular.append(circular)

    def refund(amount):
        ids.append(current_grant().decision_id)
        return circular

    tools = [tool("refund", refund, outputs_to_string={"handler": lambda _: "ok"})]
    run(agent(tools, {"before_tool": [guard(of=own)]}, [call(amount=1)]))
    assert payloads_of(signed(own, ids[0]), "tool_executed")[0]["status"] == "completed"
    own.assert_healthy()


def assert_removed(run, bank, hook, caplog, told, **arguments):
    [result] = results_of(run(guarded(bank, hook, [call(note="CANARY", **{"amount": 25, **arguments})])))
    assert bank.runs == [] and result.error
    assert result.result.startswith("Not run") and told in result.result
    assert "CANARY" not in result.result + caplog.text


@pytest.mark.parametrize(
    ("policy", "told"),
    [
        (lambda call: {}[call.arguments["note"]], "KeyError"),
        (lambda _: time.sleep(3) or ALLOW, "in time"),
        (lambda _: asyncio.sleep(3, ALLOW), "in time"),
        (lambda _: None, "NoneType"),
        (lambda _: True, "bool"),
        (lambda _: {**ALLOW, "decision": "probably"}, "policy.decision"),
        (None, "no policy"),
    ],
)
def test_a_policy_that_fails_removes_the_call(run, bank, caplog, policy, told):
    assert_removed(run, bank, guard(policy, policy_timeout=0.2 if told == "in time" else 60), caplog, told)


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (lambda: None, "did not answer"),
        (lambda: time.sleep(1), "Timeout"),
        (lambda: (503, b'{"error": {"code": "unavailable", "message": "Temporal is away"}}'), "Temporal is away"),
        (lambda: (200, b"<html>CANARY"), "not from a loopgrid-temporal server"),
        (lambda: (200, b"[]"), "not from a loopgrid-temporal server"),
        (lambda: (200, b'{"status": "authorized", "decisionId": ""}'), "not known"),
        (lambda: (200, b'{"status": "granted"}'), "could not be checked"),
    ],
)
def test_a_server_that_fails_removes_the_call(run, bank, caplog, front, answer, told):
    front.intercept = lambda *_: answer()
    assert_removed(
        run, bank, guard(of=LoopGridTemporal(url=front.url, timeout=0.2 if told == "Timeout" else 30)), caplog, told
    )


@pytest.mark.parametrize(("value", "told"), [(2**60, "2**53"), (float("nan"), "float"), ({1: 2}, "dict")])
def test_an_input_that_json_would_change_is_denied(run, bank, caplog, value, told):
    assert_removed(run, bank, guard(), caplog, told, order=value)
