import hashlib
import json
import math
from typing import Any

from haystack.dataclasses import ChatMessage

from .describe import LARGEST_EXACT_INTEGER, UNREADABLE, copy_as_json, describe_as_json
from .errors import InvalidInputError

_CONTENT_BYTES = 128 * 1024
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode


def _encode(value: Any) -> bytes:
    return _canonical(value).encode(errors="backslashreplace")


def digest(value: object) -> str:
    """The SHA-256 of a value's canonical JSON."""
    return hashlib.sha256(_encode(copy_as_json(value))).hexdigest()


def disclose(value: object, capture: bool) -> dict[str, Any]:
    """What the server is told of a value as it is now: its digest, or with `capture` the value if it is not too big."""
    content = describe_as_json(value)
    try:
        encoded = _encode(content)
    except (ValueError, RecursionError):
        # Python writes no integer of thousands of digits.
        content, encoded = UNREADABLE, _encode(UNREADABLE)
    if capture and len(encoded) <= _CONTENT_BYTES:
        return {"content": content}
    return {"sha256": hashlib.sha256(encoded).hexdigest()}


def assert_exact(value: object, what: str) -> None:
    """Refuses what JSON would flatten, since two different inputs could then share one approval."""
    # It comes first because it ends quickly, also for a value whose shared parts multiply.
    copy_as_json(value)
    _assert_only_json(value, what)


def _assert_only_json(value: object, what: str) -> None:
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _assert_only_json(item, what)
    elif isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER:
        raise InvalidInputError(f"{what} holds an integer beyond 2**53, which must be given as a string")
    elif not (value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value))):
        raise InvalidInputError(f"{what} holds a {type(value).__name__} that is not a JSON value")


def model_turn(request: list[ChatMessage], replies: list[ChatMessage], capture: bool) -> dict[str, Any]:
    """One model call, with the model's name and token counts as far as its generator reports them."""
    turn: dict[str, Any] = {"request": disclose(request, capture)}
    if not replies:
        return turn
    turn["response"] = disclose(replies, capture)
    model, usage = replies[-1].meta.get("model"), replies[-1].meta.get("usage")
    if isinstance(model, str) and model.strip():
        turn["model"] = model
    if isinstance(usage, dict):
        counts = {
            "inputTokens": usage.get("prompt_tokens", usage.get("input_tokens")),
            "outputTokens": usage.get("completion_tokens", usage.get("output_tokens")),
        }
        turn["usage"] = {name: count for name, count in counts.items() if isinstance(count, int)}
    return turn
