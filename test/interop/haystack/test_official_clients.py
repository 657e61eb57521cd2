"""LoopGrid's own Python clients, as their READMEs use them, against the embedded ledger."""

import os
import zipfile

import pytest
from loopgrid import LoopGrid
from loopgrid_haystack import LoopGridHaystack

from support import (
    ABOUT,
    ALLOW,
    HOLD,
    PROPOSAL,
    QUESTION,
    Bank,
    agent,
    assert_complete,
    call,
    confirmation,
    in_ledger,
    types_of,
)

CORE = {"base_url": os.environ["LOOPGRID_BASE_URL"], "api_key": os.environ["LOOPGRID_API_KEY"]}


def test_the_sdk_records_verifies_and_exports_a_decision(tmp_path):
    sdk = LoopGrid(**CORE)
    decision_id = sdk.record_decision(**ABOUT, proposed_action=PROPOSAL)["decision_id"]
    assert sdk.verify_workspace()["valid"]
    sdk.model_completed(decision_id, {"model": "gpt-5"})
    sdk.policy_evaluated(decision_id, HOLD)
    sdk.human_approved(decision_id, "lead@example.com", "Duplicate charge")
    sdk.tool_executed(decision_id, {"tool": "refund.create", "status": "completed"})
    sdk.outcome_observed(decision_id, {"status": "succeeded"})
    assert_complete(sdk.get_decision(decision_id))
    assert "manifest.json" in zipfile.ZipFile(sdk.save_evidence(decision_id, tmp_path / "evidence.zip")).namelist()


def test_the_sdk_rejects_through_the_review_route():
    sdk = LoopGrid(**CORE)
    decision_id = sdk.record_decision(**ABOUT, proposed_action=PROPOSAL)["decision_id"]
    sdk.policy_evaluated(decision_id, HOLD)
    sdk.review(decision_id, "reject", "lead@example.com", "No such charge")
    assert sdk.get_decision(decision_id)["summary"]["lifecycle"]["state"] == "rejected"


@pytest.mark.parametrize("policy", [ALLOW, HOLD], ids=["quickstart", "confirmation"])
def test_loopgrid_haystack_completes_its_flow(policy):
    loopgrid = LoopGridHaystack(**CORE, workspace_id="default", agent_id="support-agent")
    loopgrid.enable_tracing()
    decision_id = loopgrid.start_decision(**ABOUT, proposed_action=PROPOSAL, policy=policy)["decision_id"]

    def approve(_params):
        loopgrid.record_human_review(decision_id, reviewer="lead@example.com", approved=True, reason="Checked")
        return {"action": "confirm"}

    bank = Bank()
    hooks = loopgrid.agent_hooks(decision_id, before_tool_prefix=[confirmation(approve)] if policy is HOLD else [])
    agent([bank.tool], hooks, [call(amount=25)]).run(messages=QUESTION)
    loopgrid.flush()
    loopgrid.assert_healthy()
    loopgrid.record_outcome(decision_id, {"status": "succeeded"}, observer="billing-webhook")

    view = in_ledger(decision_id)
    assert bank.runs == [{"amount": 25}]
    assert_complete(view)
    assert ("human_approved" in types_of(view)) == (policy is HOLD)
