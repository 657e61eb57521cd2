"""A guard with no policy, under the company's rules."""

import json
import os

import httpx
import pytest
from haystack.tools import Tool

from guarding import GrantedBank, client, guarded, hold
from support import ABOUT, call, fates_of, review, unique


def change(path, **body):
    headers = {"authorization": f"Bearer {os.environ['ADMIN_TOKEN']}"}
    url = f"{os.environ['LOOPGRID_TEMPORAL_URL']}/v1/{path}"
    httpx.post(url, json=body, headers=headers, timeout=30).raise_for_status()


def apply(default):
    change("rules", text=json.dumps({"version": 1, "default": default}))


@pytest.mark.parametrize(
    ("status", "forbid", "lift"),
    [
        ("unavailable", lambda: change("freeze", all=True), lambda: change("unfreeze", all=True)),
        ("denied", lambda: apply("block"), lambda: apply("review")),
    ],
)
def test_an_approved_call_waits_out_a_freeze_or_a_block(run, status, forbid, lift):
    apply("review")
    bank, hook = GrantedBank(), client.guard(**ABOUT, scope=unique())
    decision_id = hold(run, guarded(bank, hook, [call(amount=25)]))
    review(decision_id, approved=True)
    forbid()
    [fate] = fates_of(run(guarded(bank, hook, [call(amount=25)])))
    assert (fate["status"], hook.resume(decision_id, bank.tool).status, bank.grants) == (status, status, [])
    lift()
    assert [hook.resume(decision_id, bank.tool).status for _ in range(2)] == ["executed", "spent"]
    assert len(bank.grants) == 1


def test_an_edit_that_does_not_fit_is_declined_before_any_grant(run):
    apply("review")
    bank, hook = GrantedBank(), client.guard(**ABOUT, scope=unique())
    bank.tool = Tool("refund", "", {"type": "object", "properties": {"amount": {"type": "number"}}}, bank.refund)
    refunding = guarded(bank, hook, [call(amount=25)])
    review(hold(run, refunding), approved=False, suggestedInput={"amount": "7"})
    [fate] = fates_of(run(refunding))
    status = client.status(fate["decision_id"])
    assert [incident["code"] for incident in status["incidents"]] == ["edit_declined"]
    assert "execution" not in status
