import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spectfarm.errors import InputError, RunError
from spectfarm.store import lease as leases
from spectfarm.store.lease import Lease, holder

HOLD = """
import sys
from spectfarm.store.lease import Lease
from spectfarm.store.store import Store
with Lease(Store(sys.argv[1])) as lease:
    print(lease.permit, flush=True)
    input()
"""


def forge(store, **changes):
    """Leave a lease as another coordinator would have."""
    with Lease(store):
        held = holder(store)
    store.folder.write("ledger/lease/1", json.dumps(held | changes).encode())


def test_a_live_holder_is_named_and_a_killed_one_is_replaced_at_once(store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLD, store.name], **pipes) as other:
        permit = other.stdout.readline().strip()
        with pytest.raises(InputError, match=f"in use by process {other.pid}"), Lease(store):
            pass
        assert store.folder.exists(permit)
        other.kill()
    with Lease(store) as lease:
        assert (store.folder.exists(permit), store.folder.exists(lease.permit)) == (False, True)
    assert (holder(store), store.folder.exists(lease.permit)) == (None, False)


def test_one_of_many_contenders_gets_the_lease(store):
    def contend(_):
        try:
            return Lease(store).__enter__()
        except InputError:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(contend, range(8)))
    winner.__exit__()


def test_a_new_process_with_the_holders_number_is_not_the_holder(store):
    forge(store, born=-100.0)
    assert holder(store) is None


def test_a_silent_holder_elsewhere_is_waited_out_whatever_its_clock_says(store, monkeypatch, caplog):
    forge(store, machine="node17", expires=time.time() + 86400)
    monkeypatch.setattr(leases, "LIFETIME_S", 0.5)
    with Lease(store) as lease:
        assert store.folder.exists(lease.permit)
    assert "held by a run on node17" in caplog.text


def test_a_holder_elsewhere_that_renews_keeps_its_lease(store, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(leases, "_machine", lambda: "node17")
        first = Lease(store)
    with first:
        monkeypatch.setattr(leases.time, "sleep", lambda _: first.renew())
        with pytest.raises(InputError, match="on node17"), Lease(store):
            pass
        monkeypatch.undo()
        first.check()


def test_a_holder_that_was_replaced_finds_out_and_leaves_the_new_lease_alone(store):
    second = Lease(store)
    with Lease(store) as first:
        store.folder.write("ledger/lease/2", b"{}")
        second.__enter__()
        assert not first.renew()
        with pytest.raises(RunError, match="another run has taken it over"):
            first.check()
    assert holder(store)
    assert second.renew()
    second.__exit__()
