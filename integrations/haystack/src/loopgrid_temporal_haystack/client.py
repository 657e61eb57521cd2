from __future__ import annotations

import json
import os
import uuid
import weakref
from collections.abc import Collection, Iterable
from typing import Any, Literal

from haystack import default_from_dict, default_to_dict
from haystack.hooks.protocol import Hook, HookPoint
from haystack.tracing import Tracer, enable_tracing
from haystack.utils import Secret

from .about import Fields, about, verdict
from .api import Api, decision_path, given
from .attempts import UnansweredAttempts
from .errors import InvalidInputError
from .guard import GuardHook
from .hooks import ModelHook, ToolRequestHook, ToolResultHook
from .judge import Judge, PerCall, Policy
from .reporter import Reporter
from .seeker import GrantSeeker
from .tracing import EvidenceTracer

_DEFAULT_URL = "http://127.0.0.1:8780"
_TOKEN = Secret.from_env_var("LOOPGRID_TEMPORAL_TOKEN", strict=False)
_VOUCHER_TOKEN = Secret.from_env_var("LOOPGRID_TEMPORAL_VOUCHER_TOKEN", strict=False)

# The hooks of a loaded Agent must share one client, or their events could overtake each other.
_loaded: weakref.WeakValueDictionary[str, LoopGridTemporal] = weakref.WeakValueDictionary()


class LoopGridTemporal:
    """A client of a loopgrid-temporal server. Making one sends nothing and does not change Haystack's tracing.

    :param url: The server. By default `LOOPGRID_TEMPORAL_URL`, or else where `loopgrid-temporal dev` listens.
    :param token: Has the role `agent`.
    :param voucher_token: Has the role `voucher`. Only `record_human_review` uses it.
    :param agent_id: Stands for `agent={"id": …}` where that is left out.
    :param capture_content: Records messages, tool inputs and results in readable form too.
    :param timeout: Seconds for one request.
    """

    def __init__(
        self,
        *,
        url: str | None = None,
        token: Secret | str = _TOKEN,
        voucher_token: Secret | str = _VOUCHER_TOKEN,
        agent_id: str | None = None,
        capture_content: bool = False,
        timeout: float = 30,
    ) -> None:
        if not isinstance(capture_content, bool):
            raise InvalidInputError("capture_content must be True or False")
        address = url or os.environ.get("LOOPGRID_TEMPORAL_URL", "").strip() or _DEFAULT_URL
        if not (agent_token := _resolve(token)):
            raise InvalidInputError(
                "Set LOOPGRID_TEMPORAL_TOKEN, or pass token. `loopgrid-temporal dev --json` prints one in its env"
            )
        self._api = Api(address, agent_token, timeout)
        self._voucher = Api(address, vouching, timeout) if (vouching := _resolve(voucher_token)) else None
        self._agent = {"id": agent_id} if agent_id else None
        self._settings = {
            "url": url,
            "token": _without_value(token, _TOKEN),
            "voucher_token": _without_value(voucher_token, _VOUCHER_TOKEN),
            "agent_id": agent_id,
            "capture_content": capture_content,
            "timeout": timeout,
        }
        self.reporter = Reporter(self._api, capture_content)
        self._unanswered = UnansweredAttempts()

    def start_decision(
        self,
        *,
        decision_type: str,
        authority: Fields,
        model: Fields,
        context: Fields,
        proposed_action: Fields,
        agent: Fields | None = None,
        policy: Fields | None = None,
        metadata: Fields | None = None,
        decision_id: str | None = None,
        requested_by: str | None = None,
    ) -> dict[str, str]:
        """Gives `{"decision_id": …}` once Temporal has the decision. Starting an id again does nothing."""
        if not proposed_action:
            raise InvalidInputError("proposed_action must not be empty")
        body = about(decision_type, self._agent if agent is None else agent, authority, model, context, metadata)
        body |= given(
            id=str(uuid.uuid4()) if decision_id is None else decision_id,
            proposedAction=proposed_action,
            policy=None if policy is None else verdict(policy),
            requestedBy=requested_by,
            captureContent=self.reporter.capture_content,
        )
        started: str = self._api.request("/v1/decisions", body, repeat=True)["id"]
        self.reporter.watch(started)
        return {"decision_id": started}

    def agent_hooks(self, decision_id: str, *, before_tool_prefix: Iterable[Hook] = ()) -> dict[HookPoint, list[Hook]]:
        """The `hooks` of an Agent whose runs are evidence for this decision. They observe, and stop nothing.

        :param before_tool_prefix: Hooks that change or remove calls. Only what survives them is reported.
        """
        if not isinstance(decision_id, str) or not decision_id.strip():
            raise InvalidInputError('decision_id must be the "decision_id" that start_decision gave')
        decision_id, prefix = decision_id.strip(), list(before_tool_prefix)
        if any(isinstance(hook, GuardHook) for hook in prefix[:-1]):
            raise InvalidInputError("A guard must come last in before_tool_prefix, after the hooks that change calls")
        return {
            "before_llm": [ModelHook(self, decision_id)],
            "before_tool": [*prefix, ToolRequestHook(self, decision_id)],
            "after_tool": [ToolResultHook(self, decision_id)],
        }

    def guard(
        self,
        *,
        policy: Policy | None = None,
        decision_type: str,
        authority: Fields,
        model: Fields,
        context: Fields,
        agent: Fields | None = None,
        metadata: Fields | None = None,
        scope: str | None = None,
        unguarded: Collection[str] = (),
        identity: PerCall[str | int | None] = None,
        summary: PerCall[str | None] = None,
        review_context: PerCall[str | None] = None,
        repeatable: PerCall[bool] = False,
        outcome: PerCall[Literal["expected", "none"]] = "expected",
        wait: float = 0,
        policy_timeout: float = 60,
    ) -> GuardHook:
        """A `before_tool` hook that makes each call a decision, and removes every call that gets no grant.

        :param policy: Takes a `ToolCall` and gives a verdict. Without one, the company's rules decide.
        :param scope: Equal calls in one scope are one decision. A run's `hook_context["loopgrid_scope"]` replaces it.
        :param unguarded: Names of tools that run without a decision.
        :param identity: Names the business action, across scopes. Other input for the same identity is denied.
        :param summary: One line for reviewers, recorded as given.
        :param review_context: Sealed text for the reviewer. `hook_context["loopgrid_review_context"]` replaces it.
        :param repeatable: Whether a call that has run can be made again, as a new decision. Not with `identity`.
        :param outcome: With "none", the decision is complete once the tool returns.
        :param wait: Seconds to wait for a review before the model is told that the call is held.
        """
        declared = about(decision_type, self._agent if agent is None else agent, authority, model, context, metadata)
        judge = Judge(policy, policy_timeout, identity, summary, repeatable, outcome, review_context)
        seeker = GrantSeeker(self.reporter, self._unanswered, declared, judge)
        return GuardHook(seeker, scope=scope, unguarded=unguarded, wait=wait)

    def enable_tracing(self, delegate: Tracer | None = None) -> None:
        """Replaces the process's Haystack tracer with one that reports model calls, and passes spans to `delegate`."""
        enable_tracing(EvidenceTracer(delegate))

    def record_human_review(
        self,
        decision_id: str,
        *,
        reviewer: str,
        approved: bool,
        reason: str | None = None,
        groups: list[str] | None = None,
        suggested_input: Fields | None = None,
    ) -> dict[str, Any]:
        """Records the review of a person whom this application has authenticated, and gives the decision's status."""
        if self._voucher is None:
            raise InvalidInputError(
                "record_human_review needs a token with the role voucher, since an agent's token cannot review. "
                "Set LOOPGRID_TEMPORAL_VOUCHER_TOKEN, or pass voucher_token"
            )
        body = given(reviewer=reviewer, approved=approved, reason=reason, groups=groups, suggestedInput=suggested_input)
        return self._record(self._voucher, decision_id, "vouched-reviews", body)

    def record_outcome(self, decision_id: str, outcome: Fields, *, observer: str | None = None) -> dict[str, Any]:
        """Records what really came of the action. `outcome` needs a `status`."""
        return self._record(self._api, decision_id, "outcomes", given(outcome=outcome, observer=observer))

    def status(self, decision_id: str) -> dict[str, Any]:
        """Where a decision stands. Its `coreDecisionId` is the ledger's id for it."""
        return self._api.request(decision_path(decision_id), repeat=True)

    def flush(self, timeout: float = 30, *, decision_id: str | None = None) -> bool:
        """Waits until the ledger has signed what was reported so far. Gives False if that was not seen in time."""
        return self.reporter.flush(decision_id, timeout)

    def assert_healthy(self) -> None:
        """Raises `EvidenceError` if an event has not reached the server, or was refused there or by the ledger."""
        self.reporter.assert_healthy()

    def to_dict(self) -> dict[str, Any]:
        """A token is never written out: a loaded client reads it from the environment."""
        return default_to_dict(self, **self._settings)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> LoopGridTemporal:
        key = json.dumps(data, sort_keys=True)
        return _loaded.get(key) or _loaded.setdefault(key, default_from_dict(cls, json.loads(key)))

    def _record(self, api: Api, decision_id: str, route: str, body: dict[str, Any]) -> dict[str, Any]:
        self.reporter.sender.drain(decision_id, api.timeout)
        answer = api.request(decision_path(decision_id, route), body | {"messageId": uuid.uuid4().hex}, repeat=True)
        self.reporter.watch(decision_id)
        return answer


def _resolve(token: Secret | str) -> str:
    return ((token.resolve_value() if isinstance(token, Secret) else token) or "").strip()


def _without_value(token: Secret | str, usual: Secret) -> Secret:
    return token if isinstance(token, Secret) and token.type == usual.type else usual
