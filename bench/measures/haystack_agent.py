"""The agent's side of haystack.ts: one package in one process, driven by a command a line."""

import json
import os
import signal
import sys
import time
from time import perf_counter

from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import Tool
from haystack.tracing import disable_tracing
from loopgrid_haystack import LoopGridHaystack

from loopgrid_temporal_haystack import LoopGridTemporal

PACKAGE = sys.argv[1]
MODEL_SECONDS = 0.05
ABOUT = {
    "decision_type": "customer_refund",
    "agent": {"id": "support-agent", "version": "1"},
    "authority": {"acting_for": "Example Store", "scope": ["refund:create"]},
    "model": {"provider": "scripted", "name": "scripted"},
    "context": {"prompt_version": "support-v1"},
}
ALLOW = {"policy_id": "refund-policy", "version": "1", "decision": "auto_allowed"}
QUESTION = [ChatMessage.from_system("Follow the store's rules. " * 80), ChatMessage.from_user("Refund these charges.")]
REFUND = Tool("refund", "Refunds an order", {"type": "object"}, lambda order, amount: {"id": order, "amount": amount})


def connect():
    if PACKAGE == "loopgrid-haystack":
        return LoopGridHaystack(base_url=os.environ["LOOPGRID_BASE_URL"], agent_id="support-agent")
    return LoopGridTemporal()


client = connect()


class Model:
    """Asks for a refund `calls` times, and then answers. It waits as a real model would, and counts that time."""

    def __init__(self, calls):
        self.calls = calls
        self.waited = 0

    def run(self, messages, tools=None):
        began = perf_counter()
        time.sleep(MODEL_SECONDS)
        self.waited += perf_counter() - began
        self.calls -= 1
        call = ToolCall("refund", {"order": self.calls, "amount": 25}, id=f"call-{self.calls}")
        reply = {"tool_calls": [call]} if self.calls >= 0 else {"text": "Done."}
        return {"replies": [ChatMessage.from_assistant(**reply, meta={"model": "scripted"})]}


def start():
    client.enable_tracing()
    return client.start_decision(**ABOUT, proposed_action={"tool": "refund"}, policy=ALLOW)["decision_id"]


def step_ms(hooks, calls):
    """What one step takes, less the model's time."""
    model = Model(calls)
    agent = Agent(chat_generator=model, tools=[REFUND], hooks=hooks)
    began = perf_counter()
    agent.run(messages=QUESTION)
    return (perf_counter() - began - model.waited) * 1000 / (calls + 1)


def measure(calls):
    disable_tracing()
    bare = step_ms(None, calls)
    began = perf_counter()
    decision_id = start()
    start_ms = (perf_counter() - began) * 1000
    hooked = step_ms(client.agent_hooks(decision_id), calls)
    ended = perf_counter()
    client.flush()
    signed_ms = (perf_counter() - ended) * 1000
    client.assert_healthy()
    return {"id": decision_id, "start": start_ms, "step": hooked - bare, "signed": signed_ms}


def guard(calls):
    disable_tracing()
    hook = client.guard(**ABOUT, policy=lambda _: ALLOW, scope=str(time.time()), outcome="none")
    added = (step_ms({"before_tool": [hook]}, calls) - step_ms(None, calls)) * (calls + 1) / calls
    client.flush()
    client.assert_healthy()
    return added


def run_and_die(decision_id, calls, seconds):
    """In a fork with a client of its own, since importing Haystack anew would take longer than all the rest."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    own = connect()
    own.enable_tracing()
    step_ms(own.agent_hooks(decision_id), calls)
    time.sleep(seconds)
    os.kill(os.getpid(), signal.SIGKILL)


COMMANDS = {command.__name__: command for command in [start, measure, guard, run_and_die]}
print(json.dumps("ready"), flush=True)
for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(COMMANDS[name](*arguments)), flush=True)
