"""A support agent with three refunds to make: one is allowed, one is held for review and one is blocked.

It needs no model. Start `loopgrid-temporal dev`, set LOOPGRID_TEMPORAL_URL and LOOPGRID_TEMPORAL_TOKEN, and run
`python refund.py ticket-77`. Approve the held refund in the inbox and run it again: that refund is made, and no other.
"""

import sys

from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import create_tool_from_function

from loopgrid_temporal_haystack import LoopGridTemporal, current_grant

ticket = sys.argv[1] if len(sys.argv) > 1 else "ticket-77"
loopgrid = LoopGridTemporal(agent_id="support-agent")
refunds: list[str] = []


def refund(order: str, amount: float) -> str:
    """Refunds an order."""
    refunds.append(current_grant().decision_id)
    return f"Refunded {amount} USD"


def by_amount(call: ToolCall) -> dict[str, str]:
    amount = call.arguments["amount"]
    decision = "auto_allowed" if amount <= 100 else "human_approval_required" if amount <= 1000 else "blocked"
    return {"policy_id": "refund-policy", "version": "1", "decision": decision}


guard = loopgrid.guard(
    decision_type="customer_refund",
    authority={"acting_for": "Example Store", "scope": ["refund:create"], "limit_usd": 100},
    model={"name": "scripted"},
    context={"prompt_version": "support-v1"},
    policy=by_amount,
    identity=lambda call: call.arguments["order"],
    summary=lambda call: f"Refund {call.arguments['amount']} USD",
)
calls = [
    ToolCall("refund", {"order": f"{ticket}/{number}", "amount": amount})
    for number, amount in enumerate([25, 250, 2500])
]
agent = Agent(
    chat_generator=MockChatGenerator([ChatMessage.from_assistant(tool_calls=calls), "Done."]),
    tools=[create_tool_from_function(refund)],
    hooks={"before_tool": [guard]},
)

result = agent.run([ChatMessage.from_user("Refund these charges.")], hook_context={"loopgrid_scope": ticket})
for message in result["messages"]:
    if told := message.tool_call_result:
        print(f"{told.origin.arguments['amount']:>5} USD: {told.result}")

# In production the payment provider's webhook reports this.
for decision_id in refunds:
    loopgrid.record_outcome(decision_id, {"status": "succeeded"}, observer="example")
loopgrid.flush()
loopgrid.assert_healthy()
