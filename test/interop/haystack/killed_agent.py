"""Runs an Agent while Core is down, prints its decision, and is killed."""

import os
import signal

from loopgrid_temporal_haystack import LoopGridTemporal
from support import QUESTION, Bank, agent, call, start

client = LoopGridTemporal()
client.enable_tracing()
decision_id = start(client)
agent([Bank().tool], client.agent_hooks(decision_id), [call(amount=25)]).run(messages=QUESTION)
client.assert_healthy()
assert not client.flush(0.2)
print(decision_id, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
