import asyncio

import pytest
from haystack.tracing import disable_tracing

from front import Front
from support import QUESTION


@pytest.fixture(autouse=True)
def _no_tracer_is_left():
    yield
    disable_tracing()


@pytest.fixture(params=["run", "run_async"])
def run(request):
    """Runs an Agent, once in each of its two ways."""
    if request.param == "run":
        return lambda agent, **options: agent.run(messages=QUESTION, **options)
    return lambda agent, **options: asyncio.run(agent.run_async(messages=QUESTION, **options))


@pytest.fixture
def front():
    with Front() as started:
        yield started
