"""A guarded refund, for the tests of the guard."""

from loopgrid_temporal_haystack import LoopGridTemporal, current_grant
from support import ABOUT, ALLOW, BLOCK, HOLD, Bank, agent, assert_complete, fates_of, signed, unique

client = LoopGridTemporal()


def by_amount(call):
    amount = call.arguments["amount"]
    return BLOCK if amount > 1000 else HOLD if amount > 100 else ALLOW


def guard(policy=by_amount, of=client, **options):
    return of.guard(**{**ABOUT, "policy": policy, "scope": unique(), **options})


def guarded(bank, hook, *steps, **options):
    return agent([bank.tool], {"before_tool": [hook]}, *steps, **options)


class GrantedBank(Bank):
    """Also keeps the grant of each run."""

    def __init__(self):
        super().__init__()
        self.grants = []

    def refund(self, **arguments):
        self.grants.append(current_grant())
        return super().refund(**arguments)

    def assert_completes(self):
        [grant] = self.grants
        client.record_outcome(grant.decision_id, {"status": "succeeded"}, observer="billing-webhook")
        assert_complete(signed(client, grant.decision_id))


def hold(run, refunding):
    [fate] = fates_of(run(refunding))
    assert fate["status"] == "pending"
    return fate["decision_id"]
