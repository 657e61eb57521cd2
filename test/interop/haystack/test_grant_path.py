"""Every way to a grant: after a wait, after a lost answer, for an edit, and for a retry."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from haystack.tools import Tool
from haystack.tools.errors import ToolInvocationError

from guarding import GrantedBank, client, guard, guarded, hold
from loopgrid_temporal_haystack import InvalidInputError, LoopGridTemporal, current_grant
from loopgrid_temporal_haystack.attempts import UnansweredAttempts
from support import ALLOW, BLOCK, HOLD, QUESTION, agent, call, fates_of, results_of, review, signed, tool, unique

NUMERIC = {"type": "object", "properties": {"amount": {"type": "number"}}}


@pytest.fixture
def bank():
    return GrantedBank()


def run_once(refunding):
    return refunding.run(messages=QUESTION)


def list_statuses(result):
    return [fate["status"] for fate in fates_of(result)]


def lose_grants(_path, forward):
    answer = forward()
    return None if json.loads(answer[1]).get("status") == "granted" else answer


def do_once_held(front, act):
    """Calls `act` with the decision's id between the first answer that says `pending` and the wait that follows it."""

    def intercept(_path, forward):
        answer = forward()
        if (body := json.loads(answer[1])).get("status") == "pending":
            front.restore()
            act(body["decisionId"])
        return answer

    front.intercept = intercept


def test_resume_asks_the_present_policy_and_schema(bank):
    decision_id = hold(run_once, guarded(bank, guard(), [call(amount=250)]))
    review(decision_id, approved=True)
    stricter = Tool("refund", "", {"properties": {"amount": {"maximum": 100}}}, bank.refund)
    assert "now blocks" in guard(lambda _: BLOCK).resume(decision_id, bank.tool).reason
    assert "does not fit" in guard().resume(decision_id, stricter).reason
    assert "would not have proposed" in guard(identity="order").resume(decision_id, bank.tool).reason
    assert bank.runs == []
    assert guard().resume(decision_id, bank.tool).status == "executed"


def test_one_approval_is_not_enough_once_the_policy_wants_two(bank):
    decision_id = hold(run_once, guarded(bank, guard(), [call(amount=250)]))
    review(decision_id, approved=True)
    held = guard(lambda _: {**HOLD, "review": {"approvals": 2}}).resume(decision_id, bank.tool)
    assert (held.status, bank.runs) == ("pending", [])
    assert held.decision_id != decision_id


def test_a_policy_that_turns_to_blocked_during_a_wait_stops_the_call_and_its_sibling(bank, front):
    verdicts = {250: HOLD, 25: ALLOW}

    def block_and_approve(decision_id):
        verdicts.update({250: BLOCK, 25: BLOCK})
        review(decision_id, approved=True)

    do_once_held(front, block_and_approve)
    hook = guard(lambda call: verdicts[call.arguments["amount"]], of=LoopGridTemporal(url=front.url), wait=60)
    result = run_once(guarded(bank, hook, [call(id="a", amount=250), call(id="b", amount=25)]))
    assert (list_statuses(result), bank.runs) == (["denied", "denied"], [])


def test_a_call_that_is_cancelled_while_it_waits_is_denied_and_opens_no_other_decision(bank, front):
    cancelled = []

    def cancel(decision_id):
        url = f"{os.environ['LOOPGRID_TEMPORAL_URL']}/v1/decisions/{decision_id}/cancel"
        headers = {"Authorization": f"Bearer {os.environ['LOOPGRID_TEMPORAL_TOKEN']}"}
        httpx.post(url, json={}, headers=headers, timeout=30).raise_for_status()
        cancelled.append(decision_id)

    do_once_held(front, cancel)
    result = run_once(guarded(bank, guard(of=LoopGridTemporal(url=front.url), wait=60), [call(amount=250)]))
    assert fates_of(result) == [{"status": "denied", "decision_id": cancelled[0]}]


def test_an_edit_that_comes_during_a_wait_runs(bank, front):
    do_once_held(front, lambda decision_id: review(decision_id, approved=False, suggestedInput={"amount": 7}))
    run_once(guarded(bank, guard(of=LoopGridTemporal(url=front.url), wait=60), [call(amount=250)]))
    assert (bank.runs, bank.grants[0].edited) == ([{"amount": 7}], True)


@pytest.mark.parametrize("way", ["call", "resume"])
def test_an_edit_that_does_not_fit_is_declined_and_the_action_can_be_proposed_again(bank, way):
    bank.tool, hook = Tool("refund", "", NUMERIC, bank.refund), guard(identity=unique())
    refunding = guarded(bank, hook, [call(amount=250)])
    decision_id = hold(run_once, refunding)
    review(decision_id, approved=False, suggestedInput={"amount": "7"})
    if way == "call":
        edit_id = fates_of(run_once(refunding))[0]["decision_id"]
    else:
        edit_id = hook.resume(decision_id, bank.tool).decision_id
    status = client.status(edit_id)
    [incident] = status["incidents"]
    assert incident["code"] == "edit_declined" and "does not fit" in incident["reason"]
    assert "execution" not in status
    run_once(guarded(bank, hook, [call(amount=7)]))
    assert bank.runs == [{"amount": 7}]


def test_a_grant_whose_answer_is_lost_once_is_collected_at_once(bank, front):
    def lose_one(_path, forward):
        front.restore()
        forward()

    front.intercept = lose_one
    run_once(guarded(bank, guard(of=LoopGridTemporal(url=front.url)), [call(amount=25)]))
    assert bank.runs == [{"amount": 25}]


def test_a_lost_grant_is_collected_by_one_of_the_calls_that_follow_and_by_no_other_client(bank, front):
    own, scope, everyone_asked = LoopGridTemporal(url=front.url), unique(), threading.Event()

    def ask(of):
        return list_statuses(run_once(guarded(bank, guard(of=of, scope=scope), [call(amount=25)])))

    front.intercept = lose_grants
    assert (ask(own), ask(client), bank.runs) == (["unavailable"], ["spent"], [])

    # Until the run is reported, the server would grant again to any call that sent the same attempt.
    front.intercept = lambda path, forward: (path == "/v1/calls" or everyone_asked.wait(60)) and forward()
    with ThreadPoolExecutor(4) as pool:
        answers = sorted(pool.map(ask, [own] * 4))
    assert ask(own) == ["spent"]
    everyone_asked.set()
    assert (answers, bank.runs) == ([[], ["spent"], ["spent"], ["spent"]], [{"amount": 25}])
    own.assert_healthy()


def test_of_several_unanswered_attempts_the_one_with_the_grant_is_found(bank, front):
    hook, all_arrived = guard(of=LoopGridTemporal(url=front.url)), threading.Barrier(3)
    seen = set()

    def lose_all(_path, forward):
        if len(seen) < 3:
            seen.add(threading.current_thread())
            all_arrived.wait(60)
        forward()

    front.intercept = lose_all
    result = run_once(guarded(bank, hook, [call(id=name, amount=25) for name in "abc"]))
    assert list_statuses(result) == ["unavailable"] * 3
    front.restore()
    run_once(guarded(bank, hook, [call(amount=25)]))
    assert bank.runs == [{"amount": 25}]


def test_a_forked_process_gets_none_of_its_parents_attempts():
    attempts = UnansweredAttempts()
    attempts.keep("call", "attempt")
    if (child := os.fork()) == 0:
        os._exit(0 if attempts.take("call") is None else 1)
    assert (os.waitpid(child, 0)[1], attempts.take("call"), attempts.take("call")) == (0, "attempt", None)


def test_a_held_repeatable_call_runs_when_it_is_made_again_under_another_call_id(bank):
    hook = guard(repeatable=True)
    decision_id = hold(run_once, guarded(bank, hook, [call(id="first", amount=250)]))
    review(decision_id, approved=True)
    run_once(guarded(bank, hook, [call(id="second", amount=250)]))
    assert [grant.decision_id for grant in bank.grants] == [decision_id]
    assert hold(run_once, guarded(bank, hook, [call(id="first", amount=250)])) != decision_id


def test_repeatable_with_an_identity_is_refused(bank):
    with pytest.raises(InvalidInputError, match="repeatable"):
        guard(repeatable=True, identity=lambda call: call.arguments["order"])
    result = run_once(guarded(bank, guard(repeatable=lambda _: True, identity=unique()), [call(amount=25)]))
    assert (list_statuses(result), bank.runs) == (["denied"], [])
    assert "repeatable" in results_of(result)[0].result


def test_an_async_identity_is_awaited(run, bank):
    async def find_order(call):
        await asyncio.sleep(0)
        return call.arguments["order"]

    first, second = unique(), unique()
    for order in (first, second, first):
        run(guarded(bank, guard(identity=find_order), [call(amount=25, order=order)]))
    assert [each["order"] for each in bank.runs] == [first, second]


@pytest.mark.parametrize(("convert", "statuses"), [(int, ["denied"] * 2), (float, ["denied"] * 2), (str, [])])
def test_identities_past_what_json_keeps_apart_never_become_one(bank, convert, statuses):
    hook = guard(identity=lambda call: convert(call.arguments["order"]))
    result = run_once(guarded(bank, hook, [call(amount=25, order=str(order)) for order in (2**53, 2**53 + 1)]))
    assert (list_statuses(result), len(bank.runs)) == (statuses, 2 - len(statuses))
    assert all("53" in each.result for each in results_of(result) if each.error)


def fail_first(hook, error, grants):
    """Runs a refund that raises `error` once, and gives its tool."""

    def refund(amount):
        grants.append(current_grant())
        if len(grants) == 1:
            raise error
        return f"refunded {amount}"

    failing = tool("refund", refund)
    with pytest.raises((ToolInvocationError, type(error))):
        run_once(agent([failing], {"before_tool": [hook]}, [call(amount=25)], raise_on_tool_invocation_failure=True))
    return failing


def test_a_tool_that_raised_is_retried_once_on_the_same_input_and_key():
    hook, grants = guard(), []
    refund = fail_first(hook, ValueError(), grants)
    failed_id = grants[0].decision_id
    assert hook.retry(failed_id, refund, {"amount": 26}).status == "denied"
    assert hook.retry(failed_id, tool("other", refund.function), {"amount": 25}).status == "denied"
    retried = hook.retry(failed_id, refund, {"amount": 25})
    assert retried.output == "refunded 25" and retried.decision_id != failed_id
    signed(client, retried.decision_id)
    again = hook.retry(failed_id, refund, {"amount": 25})
    assert (again.status, again.execution) == ("spent", "completed")
    assert [grant.idempotency_key for grant in grants] == [grants[0].idempotency_key] * 2


def test_a_retry_goes_through_the_present_policy():
    grants, stricter = [], guard(lambda _: HOLD)
    refund = fail_first(guard(), ValueError(), grants)
    held = stricter.retry(grants[0].decision_id, refund, {"amount": 25})
    assert (held.status, len(grants)) == ("pending", 1)
    review(held.decision_id, approved=True)
    assert stricter.resume(held.decision_id, refund).output == "refunded 25"


def wrap(cause):
    error = RuntimeError("The provider's client failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error", [TimeoutError(), httpx.ReadTimeout("Too slow"), SystemExit(), wrap(TimeoutError()), httpx.ReadError("Cut")]
)
def test_a_run_that_was_cut_is_uncertain_and_is_retried_only_once_it_is_known_to_have_failed(error):
    hook, grants = guard(), []
    refund = fail_first(hook, error, grants)
    decision_id = grants[0].decision_id
    refused = hook.retry(decision_id, refund, {"amount": 25})
    assert (refused.status, refused.execution, client.status(decision_id)["state"]) == ("spent", "unknown", "uncertain")
    client.record_outcome(decision_id, {"status": "failed"}, observer="billing")
    assert hook.retry(decision_id, refund, {"amount": 25}).status == "executed"
    assert grants[0].idempotency_key != grants[1].idempotency_key


def test_a_run_that_is_cancelled_inside_its_tool_is_uncertain():
    async def cancel_once_started():
        started = asyncio.get_running_loop().create_future()

        async def refund(amount):
            started.set_result(current_grant().decision_id)
            await asyncio.Event().wait()

        refunding = agent([tool("refund", async_function=refund)], {"before_tool": [guard()]}, [call(amount=25)])
        running = asyncio.create_task(refunding.run_async(QUESTION))
        decision_id = await asyncio.wait_for(started, 60)
        running.cancel()
        await asyncio.wait([running])
        return decision_id

    decision_id = asyncio.run(cancel_once_started())
    signed(client, decision_id)
    assert client.status(decision_id)["state"] == "uncertain"
