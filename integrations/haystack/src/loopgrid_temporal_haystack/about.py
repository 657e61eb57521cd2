from collections.abc import Mapping
from typing import Any

import haystack

from .api import given
from .errors import InvalidInputError

Fields = Mapping[str, Any]


def about(
    decision_type: str,
    agent: Fields | None,
    authority: Fields,
    model: Fields,
    context: Fields,
    metadata: Fields | None,
) -> dict[str, Any]:
    """What the application declares about a decision, as the API takes it."""
    framework = {"framework": "haystack", "haystack_version": haystack.__version__}
    declared = given(type=decision_type, agent=agent, authority=authority, model=model, context=context)
    return declared | {"metadata": framework | dict(metadata or {})}


def verdict(policy: object) -> dict[str, Any]:
    """LoopGrid's name for a verdict's `id` is `policy_id`."""
    if not isinstance(policy, Mapping):
        raise InvalidInputError(f"A verdict is a dict, not {type(policy).__name__}")
    return {"id" if name == "policy_id" else name: value for name, value in policy.items() if value is not None}
