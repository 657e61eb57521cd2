import hashlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from haystack.dataclasses import ToolCall

from .errors import InvalidInputError, PolicyUnavailableError

# Guard 3.57 evaluates calls only for the coding tools that it knows: any other name gets an outage.
_HARNESS = "claude-code"
_OUTPUT_LIMIT_BYTES = 1024 * 1024
# Guard's background process ends about a second after the command that started it.
_EXIT_WAIT_SECONDS = 5
_WORD = re.compile(r"[a-z][a-z0-9_.-]{0,79}")
_VERSION = re.compile(r"\d[\w.+!-]{0,39}")

# A run keeps a core busy, and Guard gives up on its own deadlines when it is starved.
_free_core = threading.Semaphore(os.cpu_count() or 1)


@dataclass(frozen=True)
class HolGuardAnswer:
    #: The fields of Guard's answer that decide. None is free text.
    fields: dict[str, Any]


class HolGuard:
    """A policy that runs the `hol-guard` program on this machine. The server turns its answer into a verdict.

    :param command: A path or a name. By default, the one that the `hol-guard` extra installed, or else on `PATH`.
    :param config_file: A Guard `config.toml`, read once. By default, Guard's built-in policy.
    :param workspace: The folder that the tools work in, against which Guard judges paths.
    :param timeout: Seconds for one run of Guard, not counting the wait for a free core.
    :param call: Gives the call that Guard is asked about, in place of the real one.
    """

    def __init__(
        self,
        *,
        command: str | Path = "hol-guard",
        config_file: str | Path | None = None,
        workspace: str | Path = ".",
        timeout: float = 40,
        call: Callable[[ToolCall], ToolCall] | None = None,
    ) -> None:
        places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        program = shutil.which(Path(command).expanduser(), path=places)
        if program is None:
            raise InvalidInputError(
                f"{command} is not a program: install this package's hol-guard extra, or set command"
            )
        self._program = str(Path(program).absolute())
        self._workspace = Path(workspace).expanduser().resolve()
        if not self._workspace.is_dir():
            raise InvalidInputError(f"workspace {workspace} is not a folder")
        config = Path(config_file).expanduser().read_bytes().decode("utf-8-sig") if config_file else ""
        # In its default mode Guard words a review as a block.
        if not re.search(r"^\s*blocked_request_mode\s*=", config, re.MULTILINE):
            config = f'blocked_request_mode = "ask"\n{config}'
        self._config = config.encode()
        self._timeout = timeout
        self._call = call

    def __call__(self, call: ToolCall) -> HolGuardAnswer:
        asked = self._call(call) if self._call else call
        event = {"hook_event_name": "PreToolUse", "tool_name": asked.tool_name, "tool_input": asked.arguments}
        with _free_core:
            # Guard stores each input, and approvals that would change its next answer, so no home is used twice.
            home = Path(tempfile.mkdtemp(prefix="loopgrid-hol-guard-"))
            try:
                return HolGuardAnswer(self._ask_in(home, json.dumps(event).encode()))
            finally:
                _discard(home)

    def _ask_in(self, home: Path, event: bytes) -> dict[str, Any]:
        state = home / "state"
        state.mkdir(mode=0o700)
        (state / "config.toml").write_bytes(self._config)
        deadline = time.monotonic() + self._timeout
        banner = self._run(home, deadline, ["--version"])
        # `--home` is the real one, so that Guard sees where `~/notes.txt` leads. It writes only to `--guard-home`.
        places = ["--guard-home", str(state), "--home", str(Path.home()), "--workspace", str(self._workspace)]
        output = self._run(home, deadline, ["hook", "--harness", _HARNESS, "--json", *places], event)
        try:
            answer = json.loads(output)
            return {
                "version": _matching(_VERSION, banner.decode().split()[-1]),
                "exitCode": 0,
                "policyAction": _matching(_WORD, answer["policy_action"]),
                "reasonCode": _matching(_WORD, answer["reason_code"]),
                "permissionDecision": _matching(_WORD, answer["hookSpecificOutput"]["permissionDecision"]),
                "approvalResume": isinstance(answer.get("approval_resume"), dict),
                "configSha256": hashlib.sha256(self._config).hexdigest(),
            }
        except (ValueError, LookupError, TypeError):
            raise PolicyUnavailableError("HOL Guard gave an answer that could not be read") from None

    def _run(self, home: Path, deadline: float, arguments: list[str], stdin: bytes = b"") -> bytes:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "TMPDIR": str(home),
            "HOL_GUARD_DESKTOP_NOTIFICATIONS": "0",
        }
        # A file, because a pipe would stay open for as long as any process that Guard leaves behind.
        with tempfile.TemporaryFile(dir=home) as output:
            try:
                code = subprocess.run(
                    [self._program, *arguments],
                    input=stdin,
                    stdout=output,
                    stderr=subprocess.DEVNULL,
                    env=env,
                    cwd=home,
                    timeout=deadline - time.monotonic(),
                ).returncode
            except subprocess.TimeoutExpired:
                raise PolicyUnavailableError("HOL Guard did not answer in time") from None
            except OSError as error:
                raise PolicyUnavailableError(f"HOL Guard could not be started ({error.strerror})") from None
            if code != 0:
                raise PolicyUnavailableError(f"HOL Guard ended abnormally (exit code {code})")
            output.seek(0)
            return output.read(_OUTPUT_LIMIT_BYTES)


def _matching(pattern: re.Pattern[str], text: str) -> str:
    if not pattern.fullmatch(text):
        raise ValueError
    return text


def _discard(home: Path) -> None:
    sockets = _socket_folder(home)
    shutil.rmtree(home, ignore_errors=True)
    threading.Thread(target=_sweep, args=(home, sockets), name="loopgrid-hol-guard-sweep", daemon=False).start()


def _socket_folder(home: Path) -> Path | None:
    """Guard makes a folder under /tmp for each home's socket, whatever `TMPDIR` says, and never removes it."""
    with suppress(OSError, ValueError, LookupError, TypeError, StopIteration):
        record = next(home.glob("state/native-runtime/**/generation-*.json"))
        folder = Path(json.loads(record.read_bytes())["endpoint"]).parent
        return folder if folder.name.startswith("hgr-") else None
    return None


def _sweep(home: Path, sockets: Path | None) -> None:
    """Removes what Guard's background process leaves. It unlinks its socket as it ends; one just starting has none."""
    deadline = time.monotonic() + (_EXIT_WAIT_SECONDS if sockets else _EXIT_WAIT_SECONDS / 2)
    while time.monotonic() < deadline and (sockets is None or sockets.exists()):
        time.sleep(0.1)
        if sockets:
            with suppress(OSError):
                sockets.rmdir()
    shutil.rmtree(home, ignore_errors=True)
