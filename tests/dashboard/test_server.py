"""Who may visit, and the server's start and end."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from spectfarm.cli.dashboard import dashboard
from spectfarm.dashboard import server
from spectfarm.dashboard.address import is_loopback
from spectfarm.errors import InputError

APP = Path(__file__).parents[2] / "dashboards" / "study.py"


def get(port, path="/", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_it_listens_on_loopback_and_answers_only_to_local_names(serve, binary):
    address = urlsplit(serve(binary.store.name))
    found = [
        x.laddr.ip
        for child in psutil.Process().children()
        for x in child.net_connections()
        if x.status == "LISTEN" and x.laddr.port == address.port
    ]
    assert found == ["127.0.0.1"]
    assert get(address.port, "/?page=study", Host="localhost:9000")[0] == 200
    assert get(address.port, Host="elsewhere.example")[0] == 403


def test_on_any_other_address_every_visitor_needs_the_token(serve, visit, binary):
    address = urlsplit(serve(binary.store.name, "--host", "0.0.0.0"))
    assert re.fullmatch(r"token=[\w-]{32}", address.query)
    for path in ("/", "/?token=", "/?token=wrong", "/autoload.js?bokeh-autoload-element=1", "/metadata"):
        assert get(address.port, path)[0] == 403
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    assert get(address.port, "/ws", **upgrade, **{"Sec-WebSocket-Key": "c2l4dGVlbiBieXRlcyEhIQ=="})[0] == 403
    assert get(address.port, Cookie=f"spectfarm-{address.port}=wrong")[0] == 403

    visit.open(f"http://127.0.0.1:{address.port}/?page=study&{address.query}")
    assert "token" not in visit.page.url
    visit.page.get_by_role("link", name="Progress").click()
    visit.shows("Stages", "complete")


def test_a_token_from_the_environment_is_required_and_not_printed(serve, binary):
    token = "a-long-enough-secret"
    address = urlsplit(serve(binary.store.name, env=os.environ | {"SPECTFARM_TOKEN": token}))
    assert not address.query
    assert get(address.port)[0] == 403
    assert get(address.port, f"/?page=study&token={token}")[0] == 200


def test_the_server_itself_refuses_an_open_address_without_a_token(binary):
    with socket.socket() as unbound, pytest.raises(InputError, match="needs a token"):
        server.serve(binary.store.name, unbound)


@pytest.mark.parametrize(
    ("host", "local"),
    [("localhost", True), ("127.0.0.2", True), ("[::1]", True), ("0.0.0.0", False), ("localhost.example", False)],
)
def test_loopback_is_told_from_other_addresses(host, local):
    assert is_loopback(host) == local


def test_bad_input_is_refused_before_anything_is_served(binary, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="There is no store"):
        dashboard(str(tmp_path / "typo.zarr"))
    with pytest.raises(InputError, match="no port 70000"):
        dashboard(binary.store.name, 70_000)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="already in use"):
        dashboard(binary.store.name, taken.getsockname()[1])
    monkeypatch.setenv("SPECTFARM_TOKEN", "1234")
    with pytest.raises(InputError, match="easy to guess"):
        dashboard(binary.store.name, 0)


@pytest.mark.parametrize("killed", [False, True])
def test_a_dashboard_beside_a_run_yields_to_it_and_ends_with_it(tmp_path, killed):
    script = "import sys; from spectfarm.cli.dashboard import serving\nwith serving(sys.argv[1], 0): sys.stdin.read()"
    command = [sys.executable, "-c", script, tmp_path / "later.zarr"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        port = urlsplit(run.stderr.readline().split()[1]).port
        if killed:
            assert "There is no store" in get(port)[1]
            (child,) = psutil.Process(run.pid).children()
            assert child.nice() > os.nice(0) or child.nice() == 19
            run.send_signal(signal.SIGKILL)
    until(lambda: not listening(port))
    assert not (tmp_path / "later.zarr").exists()


def test_the_app_runs_under_bokeh_serve(visit, binary):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--address", "127.0.0.1", "--port", str(port), "--allow-websocket-origin", f"127.0.0.1:{port}"]
    with subprocess.Popen(
        [sys.executable, "-m", "bokeh", "serve", *options, APP, "--args", binary.store.name]
    ) as bokeh:
        try:
            until(lambda: listening(port))
            visit.open(f"http://127.0.0.1:{port}/study?page=progress")
            visit.page.get_by_role("link", name="ROC").click()
            visit.shows("Curves", "present v absent: area")
        finally:
            bokeh.terminate()
    visit.page.get_by_text("server has stopped").wait_for()
    visit.faults[:] = [fault for fault in visit.faults if "WebSocket" not in fault and "connect" not in fault]
