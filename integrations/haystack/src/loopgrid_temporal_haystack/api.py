import json
import os
import re
from typing import Any
from urllib.parse import quote, urlsplit

import urllib3

from .errors import EvidenceError, InvalidInputError, LoopGridError, RefusedError, UnavailableError, UnknownTokenError

#: The server waits no longer than this in one request.
LONGEST_WAIT_SECONDS = 60

_ERRORS: dict[str, type[LoopGridError]] = {
    "invalid_input": InvalidInputError,
    "too_large": InvalidInputError,
    "unauthenticated": UnknownTokenError,
    "forbidden": RefusedError,
    "not_found": RefusedError,
    "refused": RefusedError,
    "evidence": EvidenceError,
}
_REPEATS = urllib3.Retry(total=2, read=1, redirect=False, allowed_methods=None, backoff_factor=0.1)


def decision_path(decision_id: str, *rest: str) -> str:
    return "/".join(["/v1/decisions", quote(decision_id, safe=""), *rest])


def given(**fields: object) -> dict[str, Any]:
    """The API takes no null for a field that is left out."""
    return {name: value for name, value in fields.items() if value is not None}


def encode(body: object) -> bytes:
    try:
        return json.dumps(body, allow_nan=False, default=_iso_time).encode()
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"The request is not JSON: {error}") from None


def _iso_time(value: Any) -> str:
    if not hasattr(value, "isoformat"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return str(value.isoformat())


class Api:
    """The server's HTTP API, under one token."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise InvalidInputError("url must be an http:// or https:// address, with no user name or password")
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise InvalidInputError("A token is made of ASCII characters, with no spaces")
        self.url = parts.geturl().rstrip("/")
        self.timeout = timeout
        self._headers = {"Authorization": f"Bearer {token.strip()}", "Content-Type": "application/json"}
        self._pools: dict[int, urllib3.PoolManager] = {}

    def request(self, path: str, body: object = None, *, wait: float = 0, repeat: bool = False) -> dict[str, Any]:
        """A POST, or without `body` a GET. `wait` is time that the server was asked to spend."""
        # A forked process must not share its parent's connections.
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), urllib3.PoolManager(maxsize=32))
        try:
            response = pool.request(
                "GET" if body is None else "POST",
                self.url + path,
                body=body if body is None or isinstance(body, bytes) else encode(body),
                headers=self._headers,
                timeout=self.timeout + wait,
                retries=_REPEATS if repeat else False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = type(getattr(error, "reason", None) or error).__name__
            raise UnavailableError(f"The loopgrid-temporal server did not answer ({cause})") from None
        try:
            answer = response.json()
            if response.status == 200:
                return {**answer}
            problem = _ERRORS.get(answer["error"]["code"], UnavailableError)(answer["error"]["message"])
        except (ValueError, LookupError, TypeError):
            problem = UnavailableError(f"The answer (HTTP {response.status}) is not from a loopgrid-temporal server")
        raise problem
