"""What becomes of events when the server is slow or away, or the process ends."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
import time

import pytest

from loopgrid_temporal_haystack import EvidenceError, LoopGridTemporal, UnavailableError
from support import (
    HOLD,
    QUESTION,
    Bank,
    agent,
    call,
    confirmation,
    lookup,
    signed,
    start,
    tool,
    types_of,
)

RAN = ["decision_created", "policy_evaluated", "tool_requested", "tool_executed"]


def refund_under(client, decision_id, **options):
    return agent([Bank().tool], client.agent_hooks(decision_id, **options), [call(amount=25)])


def test_an_outage_does_not_reach_the_agent_and_loses_nothing(front, run):
    client = LoopGridTemporal(url=front.url, timeout=2)
    decision_id = start(client)
    front.intercept = lambda *_: (502, b"CANARY")
    assert run(refund_under(client, decision_id))["last_message"].text == "Done."
    assert not client.flush(0.1)
    with pytest.raises(EvidenceError, match="2 events have not reached the server") as raised:
        client.assert_healthy()
    assert "CANARY" not in str(raised.value)
    with pytest.raises(UnavailableError):
        client.record_outcome(decision_id, {"status": "succeeded"})

    front.restore()
    assert types_of(signed(client, decision_id)) == RAN
    client.assert_healthy()


def test_the_agent_does_not_wait_for_a_server_that_hangs(front, run):
    client, agent_ended = LoopGridTemporal(url=front.url), threading.Event()
    decision_id = start(client)
    front.intercept = lambda _, forward: forward() if agent_ended.wait(20) else (500, b"")
    run(refund_under(client, decision_id))
    assert LoopGridTemporal().status(decision_id)["state"] == "authorized"
    agent_ended.set()
    assert types_of(signed(client, decision_id)) == RAN


def test_requests_whose_answers_are_lost_count_once(front):
    client, lost = LoopGridTemporal(url=front.url), set()

    def lose_each_first_answer(path, forward):
        answer, is_first = forward(), path not in lost
        lost.add(path)
        return None if is_first else answer

    front.intercept = lose_each_first_answer
    decision_id = start(client)
    refund_under(client, decision_id).run(messages=QUESTION)
    client.record_outcome(decision_id, {"status": "succeeded"})
    assert len(lost) == 3
    assert types_of(signed(LoopGridTemporal(), decision_id)) == [*RAN, "outcome_observed"]


def test_a_review_and_an_outcome_wait_for_slow_evidence(front):
    client = LoopGridTemporal(url=front.url)
    client.enable_tracing()
    decision_id = start(client, HOLD)
    front.intercept = lambda path, forward: time.sleep(0.3 * path.endswith("/events")) or forward()

    def approve(_params):
        client.record_human_review(decision_id, reviewer="reviewer@example.com", approved=True)
        return {"action": "confirm"}

    refund_under(client, decision_id, before_tool_prefix=[confirmation(approve)]).run(messages=QUESTION)
    client.record_outcome(decision_id, {"status": "succeeded"})
    in_order = "model_completed human_approved tool_requested tool_executed model_completed outcome_observed"
    assert types_of(signed(client, decision_id))[2:] == in_order.split()


def test_events_for_an_unknown_decision_are_a_fault_that_is_kept(run):
    client = LoopGridTemporal()
    assert run(refund_under(client, "never-started"))["last_message"].text == "Done."
    for _again in range(2):
        with pytest.raises(EvidenceError, match="never-started"):
            client.assert_healthy()


def test_one_bad_event_does_not_take_its_batch_along(front):
    client, name = LoopGridTemporal(url=front.url), "x" * 200
    decision_id = start(client)
    front.intercept = lambda *_: None
    calls = [call(name, "a"), call(id="b", amount=1)]
    agent([tool(name, lookup), Bank().tool], client.agent_hooks(decision_id), calls).run(messages=QUESTION)
    front.restore()
    assert types_of(signed(client, decision_id)) == RAN
    with pytest.raises(EvidenceError, match="tool"):
        client.assert_healthy()


def test_a_value_that_cannot_be_read_is_recorded_without_its_text(caplog):
    class Unreadable:
        def __str__(self):
            raise RuntimeError("CANARY")

    client = LoopGridTemporal()
    decision_id = start(client)
    hooks = client.agent_hooks(decision_id)
    asyncio.run(agent([Bank().tool], hooks, [call(note=Unreadable())]).run_async(messages=QUESTION))
    view = signed(client, decision_id)
    assert types_of(view) == RAN
    assert "CANARY" not in str(view) + caplog.text
    client.assert_healthy()


def test_a_full_queue_does_not_drop_a_return(front):
    client = LoopGridTemporal(url=front.url)
    decision_id = start(client)
    front.intercept = lambda *_: (502, b"")
    client.reporter.sender.post("another", {"type": "model_completed", "model": "m" * 65 * 1024**2})
    refund_under(client, decision_id).run(messages=QUESTION)
    front.intercept = lambda path, forward: (200, b'{"results":[]}') if "another" in path else forward()
    assert "tool_executed" in types_of(signed(client, decision_id))


def test_a_return_waits_while_its_token_is_unknown(front, caplog):
    client = LoopGridTemporal(url=front.url)
    decision_id = start(client)
    front.intercept = lambda *_: (401, b'{"error":{"code":"unauthenticated","message":"Unknown token"}}')
    refund_under(client, decision_id).run(messages=QUESTION)
    assert not client.flush(2)
    assert f"{decision_id!r} is still on its way: Unknown token" in caplog.text
    front.restore()
    assert "tool_executed" in types_of(signed(client, decision_id))


def test_a_process_that_exits_with_a_return_names_its_decision(front):
    decision_id = start(LoopGridTemporal())
    front.intercept = lambda *_: (502, b"")
    script = f"""
import logging
from test_delivery import *
logging.disable()
refund_under(LoopGridTemporal(url={front.url!r}), {decision_id!r}).run(messages=QUESTION)"""
    ended = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert f"{decision_id!r}, but the process is exiting" in ended.stderr


def test_a_process_that_ends_without_flush_hands_over_its_events(front):
    client = LoopGridTemporal()
    decision_id = start(client)
    front.intercept = lambda _, forward: time.sleep(0.5) or forward()
    script = f"""
from test_delivery import *
refund_under(LoopGridTemporal(url={front.url!r}), {decision_id!r}).run(messages=QUESTION)"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert types_of(signed(client, decision_id)) == RAN


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_client_goes_on_working_in_a_forked_process():
    client = LoopGridTemporal()
    in_parent, in_child = start(client), start(client)
    refund_under(client, in_parent).run(messages=QUESTION)

    def child():
        refund_under(client, in_child).run(messages=QUESTION)
        client.assert_healthy()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert types_of(signed(client, in_parent)) == types_of(signed(client, in_child)) == RAN


def test_settings_are_taken_as_people_paste_them():
    url, token = os.environ["LOOPGRID_TEMPORAL_URL"], os.environ["LOOPGRID_TEMPORAL_TOKEN"]
    client = LoopGridTemporal(url=f" {url.upper()}/\r\n", token=f"{token}\r\n")
    assert client.status(start(client))["state"] == "authorized"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"token": " "}, "LOOPGRID_TEMPORAL_TOKEN"),
        ({"token": "CANARY\nCANARY"}, "token"),
        ({"url": "localhost:8780"}, "http://"),
        ({"url": "http://user:CANARY@127.0.0.1"}, "password"),
        ({"capture_content": "false"}, "capture_content"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(settings, named):
    with pytest.raises(ValueError, match=named) as raised:
        LoopGridTemporal(**settings)
    assert "CANARY" not in str(raised.value)
