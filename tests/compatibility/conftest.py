import subprocess

import pytest

from redlatch import testing
from tests.compatibility.fleet import ROOT, Fleet

# Each commit that people may be running. Add one at every release.
RELEASES = ["d434b76"]
# A restarted Cluster node serves nothing for 2 s, which would hide a shorter grace period.
TOPOLOGIES = {"server": (testing.server, 2), "cluster": (lambda: testing.cluster(replicas=0), 3)}


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """Its source."""
    folder = tmp_path_factory.mktemp(request.param)
    archive = subprocess.run(["git", "archive", request.param, "src"], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"this needs a clone with its history: {archive.stderr.decode()}"
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder / "src"


@pytest.fixture(scope="module", params=TOPOLOGIES)
def topology(request):
    start, grace = TOPOLOGIES[request.param]
    with start() as deployment:
        yield deployment, grace


@pytest.fixture
def fleet(release, topology):
    with Fleet(release, *topology) as made:
        yield made
