"""The guard hook with the real hol-guard. A wrapper damages its answers."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from haystack.dataclasses import ToolCall

from loopgrid_temporal_haystack import HolGuard, LoopGridTemporal, current_grant
from support import (
    ABOUT,
    QUESTION,
    Bank,
    agent,
    assert_complete,
    call,
    fates_of,
    payloads_of,
    results_of,
    review,
    signed,
    tool,
    unique,
)

client = LoopGridTemporal()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Guard stores inputs in its home, so none may be left."""
    for name in ["home", "work", "scratch"]:
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    yield
    left = [path for name in ["home", "work", "scratch"] for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert not [path for path in left if b"CANARY" in path.read_bytes()]


def shell_agent(policy, *commands, of=client):
    """Its tool only notes what it was asked to run."""
    ran = {}

    def shell(command):
        assert command not in ran
        ran[command] = current_grant().decision_id
        return "ok"

    hooks = {"before_tool": [of.guard(**ABOUT, policy=policy, scope=unique())]}
    return agent([tool("shell", shell)], hooks, [call("shell", command=command) for command in commands]), ran


def test_allow_runs_once_deny_never_and_review_after_approval(run, front, caplog):
    allowed, held, denied = "echo CANARY", "rm -rf ./CANARY", "rm -rf / CANARY"
    own = LoopGridTemporal(url=front.url)
    working, ran = shell_agent(HolGuard(), allowed, held, denied, of=own)
    result = run(working)
    assert list(ran) == [allowed]
    assert [fate["status"] for fate in fates_of(result)] == ["pending", "denied"]
    assert "CANARY" not in caplog.text + "".join(each.result for each in results_of(result))
    sent = [json.loads(body)["holGuard"] for body in front.bodies if "holGuard" in body]
    assert len(sent) == 3 and "CANARY" not in str(sent)

    review(fates_of(result)[0]["decision_id"], approved=True)
    assert [fate["status"] for fate in fates_of(run(working))] == ["spent", "denied"]
    assert list(ran) == [allowed, held]
    for decision_id in ran.values():
        own.record_outcome(decision_id, {"status": "succeeded"})
        view = signed(own, decision_id)
        assert_complete(view)
        [verdict] = payloads_of(view, "policy_evaluated")
        assert (verdict["policy_id"], verdict["version"]) == ("hol-guard", "3.57.0")
        assert "CANARY" not in str(view)


def assert_not_run(policy, status, told, command="echo CANARY"):
    working, ran = shell_agent(policy, command)
    result = working.run(messages=QUESTION)
    assert (ran, fates_of(result)[0]["status"]) == ({}, status)
    assert re.search(told, results_of(result)[0].result) and "CANARY" not in results_of(result)[0].result


@pytest.mark.parametrize(
    ("config", "status", "told"),
    [
        ('\ufeff# Saved on Windows\r\ndefault_action = "block"\r\n', "denied", "HOL Guard refused"),
        ("default_action = ", "unavailable", "could not evaluate"),
    ],
)
def test_its_config_is_followed_and_its_own_error_runs_nothing(tmp_path, config, status, told):
    (tmp_path / "config.toml").write_bytes(config.encode())
    assert_not_run(HolGuard(config_file=tmp_path / "config.toml"), status, told)


def test_a_timeout_runs_nothing():
    assert_not_run(HolGuard(timeout=0.05), "unavailable", "did not answer in time")


def test_call_changes_what_it_is_asked_about():
    policy = HolGuard(call=lambda asked: ToolCall("shell", {"command": f"rm -rf / {asked.arguments['command']}"}))
    assert_not_run(policy, "denied", "HOL Guard refused")


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        ("| head -c 40", "could not be read"),
        ("| sed 's/native_policy_warning/CANARY said so/'", "could not be read"),
        ('| sed \'s/"warn"/"perhaps"/\'', "unknown or self-contradictory"),
        ("; echo CANARY >&2; exit 3", "exit code 3"),
    ],
)
def test_an_allow_that_arrives_damaged_runs_nothing(tmp_path, damage, told):
    real, damaged = shutil.which("hol-guard", path=Path(sys.executable).parent), tmp_path / "damaged"
    damaged.write_text(f'#!/bin/sh\n[ "$1" = hook ] || exec "{real}" "$@"\n"{real}" "$@" {damage}\n')
    damaged.chmod(0o700)
    assert_not_run(HolGuard(command=damaged), "unavailable", told)


def test_a_missing_program_is_named_at_once():
    with pytest.raises(ValueError, match="hol-guard extra"):
        HolGuard(command="./no-such-guard")


def test_an_agent_with_no_integration_is_unchanged(run):
    bank = Bank()
    plain = agent([bank.tool], None, [call(command="rm -rf /")])
    before = run(plain)
    client.enable_tracing()
    hooks = {"before_tool": [client.guard(**ABOUT, policy=HolGuard(), scope=unique())]}
    assert fates_of(run(plain.clone(hooks=hooks)))[0]["status"] == "denied"
    assert run(plain) == before and len(bank.runs) == 2
