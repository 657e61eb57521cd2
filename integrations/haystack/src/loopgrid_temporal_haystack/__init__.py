"""Durable evidence and a one-use guard for the tool calls of Haystack Agents."""

from .client import LoopGridTemporal
from .errors import (
    EvidenceError,
    InvalidInputError,
    LoopGridError,
    PolicyUnavailableError,
    RefusedError,
    UnavailableError,
)
from .grants import Grant, current_grant
from .guard import Executed, GuardHook
from .hol_guard import HolGuard
from .seeker import Withheld

__all__ = [
    "EvidenceError",
    "Executed",
    "Grant",
    "GuardHook",
    "HolGuard",
    "InvalidInputError",
    "LoopGridError",
    "LoopGridTemporal",
    "PolicyUnavailableError",
    "RefusedError",
    "UnavailableError",
    "Withheld",
    "current_grant",
]
