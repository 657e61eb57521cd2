"""Real Haystack Agents with scripted models, and a view of what the ledger holds."""

import os
import uuid

import httpx
from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    ConfirmationUIResult,
)
from haystack.tools import Tool

ABOUT = {
    "decision_type": "customer_refund",
    "agent": {"id": "support-agent", "version": "1"},
    "authority": {"acting_for": "Example Store", "scope": ["refund:create"], "limit_usd": 100},
    "model": {"provider": "openai", "name": "gpt-5"},
    "context": {"prompt_version": "support-v1"},
}
PROPOSAL = {"tool": "refund.create", "amount": 25, "currency": "USD"}
ALLOW = {"policy_id": "refund-policy", "version": "1", "decision": "auto_allowed", "reason": "Within threshold"}
HOLD = {**ALLOW, "decision": "human_approval_required", "reason": "Over 100 USD"}
BLOCK = {**ALLOW, "decision": "blocked", "reason": "Over 1000 USD"}
QUESTION = [ChatMessage.from_user("Handle this duplicate charge.")]
META = {"model": "scripted-1", "usage": {"prompt_tokens": 11, "completion_tokens": 3}}


def call(name="refund", id="call-1", **arguments):
    return ToolCall(id=id, tool_name=name, arguments=arguments)


def tool(name, function=None, **options):
    return Tool(name=name, description=name, parameters={"type": "object"}, function=function, **options)


def lookup():
    return "found"


def unique():
    return uuid.uuid4().hex


class Bank:
    """Has the `refund` tool, and the input of each of its runs."""

    def __init__(self):
        self.runs = []
        self.tool = tool("refund", self.refund, async_function=self.refund_async)

    def refund(self, **arguments):
        self.runs.append(arguments)
        return f"refunded {arguments.get('amount')}"

    async def refund_async(self, **arguments):
        return self.refund(**arguments)


def agent(tools, hooks, *steps, **options):
    """Its model makes each step's calls in turn, and then answers."""
    replies = [ChatMessage.from_assistant(tool_calls=calls, meta=META) for calls in steps]
    generator = MockChatGenerator([*replies, ChatMessage.from_assistant("Done.", meta=META)])
    return Agent(chat_generator=generator, tools=tools, hooks=hooks, **options)


def results_of(result):
    return [message.tool_call_result for message in result["messages"] if message.tool_call_result]


def confirmation(answer):
    """A ConfirmationHook whose UI gives `answer(params)`: the fields of a ConfirmationUIResult."""

    class UI:
        def get_user_confirmation(self, tool_name, tool_description, tool_params):
            return ConfirmationUIResult(**answer(tool_params))

    strategy = BlockingConfirmationStrategy(confirmation_policy=AlwaysAskPolicy(), confirmation_ui=UI())
    return ConfirmationHook(confirmation_strategies={"refund": strategy})


def in_ledger(core_id):
    url = f"{os.environ['LOOPGRID_BASE_URL']}/api/v1/decisions/{core_id}"
    return httpx.get(url, headers={"X-LoopGrid-Key": os.environ["LOOPGRID_API_KEY"]}).raise_for_status().json()


def types_of(view):
    return [event["event_type"] for event in view["events"]]


def payloads_of(view, event_type):
    return [event["payload"] for event in view["events"] if event["event_type"] == event_type]


def assert_complete(view):
    assert view["summary"]["lifecycle"]["state"] == "evidence_complete"
    assert (view["coverage"]["score"], view["coverage"]["complete"]) == (100, True)
    assert (view["verification"]["valid"], view["verification"]["failures"]) == (True, [])
    assert "incident_flagged" not in types_of(view)


def start(client, policy=ALLOW, **more):
    return client.start_decision(**{**ABOUT, "proposed_action": PROPOSAL, "policy": policy, **more})["decision_id"]


def signed(client, decision_id):
    """What the ledger holds for one of our decisions, once all is written."""
    assert client.flush(decision_id=decision_id)
    return in_ledger(client.status(decision_id)["coreDecisionId"])


def review(decision_id, **body):
    """Reviews with a reviewer's own token, as the inbox would."""
    url = f"{os.environ['LOOPGRID_TEMPORAL_URL']}/v1/decisions/{decision_id}/reviews"
    httpx.post(url, json=body, headers={"Authorization": f"Bearer {os.environ['REVIEWER_TOKEN']}"}).raise_for_status()


def read_proposal(decision_id):
    url = f"{os.environ['LOOPGRID_TEMPORAL_URL']}/v1/decisions/{decision_id}/proposal"
    return httpx.get(url, headers={"Authorization": f"Bearer {os.environ['REVIEWER_TOKEN']}"}).json()


def fates_of(result):
    """For each call that a guard removed, its status and decision."""
    return [message.meta["loopgrid"] for message in result["messages"] if "loopgrid" in message.meta]
