"""What history keeps of a job beside its files: its grants, and its webhook's secret."""

import apsw

from enso.authority import store as grants
from enso.authority.rules import Rule
from enso.history.keeping import Keeper, State
from enso.history.model import ChangedSince
from enso.home.paths import Home
from enso.jobs import events


class JobKeeper(Keeper):
    kind = "job"

    def __init__(self, home: Home) -> None:
        self._home = home

    def read(self, db: apsw.Connection, subject: str) -> State | None:
        rules = [(each.rule, each.exact) for each in grants.list_grants(db, [f"job:{subject}"])]
        secret = events.secrets(db).get(subject)
        if rules or secret:
            return {"rules": rules, "secret": secret}
        return None

    def write(self, db: apsw.Connection, subject: str, state: State | None) -> None:
        grants.revoke_scope(db, f"job:{subject}")
        events.revoke_secret(db, subject)
        if state is None:
            return
        if not (self._home.jobs / subject).is_dir():
            raise ChangedSince
        rules = [Rule.parse(rule, exact=exact) for rule, exact in state["rules"]]
        grants.add(db, f"job:{subject}", rules)
        if state["secret"]:
            events.set_secret(db, subject, state["secret"])
