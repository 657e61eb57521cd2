"""The caller's own code: its tool's schema, its identity, its summary and its policy."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent import futures
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, cast

from haystack.dataclasses import ToolCall
from haystack.tools import Tool
from jsonschema import Draft202012Validator

from .about import Fields, verdict
from .api import given
from .content import assert_exact
from .errors import InvalidInputError, PolicyUnavailableError, describe
from .hol_guard import HolGuardAnswer
from .threads import in_thread, wait_for

T = TypeVar("T")
#: A value, or a function, sync or async, that works it out for each call.
PerCall: TypeAlias = T | Callable[[ToolCall], T | Awaitable[T]]
Policy = Callable[[ToolCall], Fields | HolGuardAnswer | Awaitable[Fields | HolGuardAnswer]]
Loop: TypeAlias = asyncio.AbstractEventLoop | None

MISFIT = "The input does not fit the tool's parameters"


@dataclass(frozen=True)
class Judge:
    policy: Policy | None
    timeout: float
    identity: PerCall[str | int | None]
    summary: PerCall[str | None]
    repeatable: PerCall[bool]
    outcome: PerCall[Literal["expected", "none"]]
    review_context: PerCall[str | None]

    def __post_init__(self) -> None:
        if self.policy is not None and not callable(self.policy):
            raise InvalidInputError("policy must be a function of a ToolCall, a HolGuard, or None")
        # Where it differs from call to call, the server refuses each call that has both.
        if self.repeatable and not callable(self.repeatable) and self.identity is not None:
            raise InvalidInputError("A call cannot be repeatable and have an identity, which allows it only once")

    def declare(self, call: ToolCall, loop: Loop) -> dict[str, Any]:
        """What is said once for a call, and holds for any edit of it."""
        is_repeatable = bool(self._evaluate(self.repeatable, call, loop))
        return {
            "tool": call.tool_name,
            "outcome": self._evaluate(self.outcome, call, loop),
            "repeatable": is_repeatable,
            **given(reviewContext=self._evaluate(self.review_context, call, loop)),
        }

    def judge(self, call: ToolCall, loop: Loop) -> dict[str, Any]:
        """The input, with all that is worked out from it, as the server takes them."""
        assert_exact(call.arguments, "The input")
        identity = self._evaluate(self.identity, call, loop)
        assert_exact(identity, "The identity")
        judged = given(
            input=deepcopy(call.arguments), identity=identity, summary=self._evaluate(self.summary, call, loop)
        )
        if self.policy is None:
            return judged
        answer = self._consult(self.policy, call, loop)
        return judged | (
            {"holGuard": answer.fields} if isinstance(answer, HolGuardAnswer) else {"policy": verdict(answer)}
        )

    def _evaluate(self, setting: PerCall[T], call: ToolCall, loop: Loop) -> T:
        answer = setting(deepcopy(call)) if callable(setting) else setting
        return cast(T, wait_for(answer, loop, self.timeout) if inspect.isawaitable(answer) else answer)

    def _consult(self, policy: PerCall[object], call: ToolCall, loop: Loop) -> object:
        try:
            return in_thread(lambda: self._evaluate(policy, call, loop)).result(self.timeout)
        except (futures.TimeoutError, asyncio.TimeoutError):
            raise PolicyUnavailableError("The policy gave no verdict in time") from None
        except Exception as error:
            raise PolicyUnavailableError(f"The policy gave no verdict: {describe(error)}") from None


def fits_parameters(tool: Tool, arguments: object) -> bool:
    return isinstance(arguments, dict) and Draft202012Validator(tool.parameters).is_valid(arguments)
