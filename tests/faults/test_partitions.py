"""Two primaries with clients on both sides. Needs nftables and iproute2."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("topology", ["sentinel", "cluster", "lone primary, replicas: 1", "lone primary, replicas: 2"])
def test_leases_on_the_old_side_end_before_the_new_side_grants(topology, server, pytestconfig):
    # `server` has fetched the program, which cannot be done from inside the namespace.
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.faults.partition", topology]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=110)
    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout)
    assert seen["old role"] == "master"
    for kind, old in seen["old"].items():
        assert 0 < old["until"] < seen["new"][kind]["from"], kind
        assert old["token"] < seen["new"][kind]["token"], kind
