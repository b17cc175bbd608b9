import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from dicom_node.store.database import Store
from inference.bundle import Bundle
from inference.ensemble import Ensemble
from tests.formats import bundle_1
from tests.support.node import NodeProcess
from tests.support.orthanc import Orthanc
from tests.support.peers import Archive, ScriptedPacs
from tests.support.pipeline import Pipeline
from tests.support.postgres import Postgres

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core is left to finish one alone."""
    items.sort(key=lambda item: item.path.parent.name != "training")


@pytest.fixture(scope="session")
def model():
    return Ensemble.load(Bundle.open(), "openvino")


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("TEST_RADIOGRAPHS") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("needs the public radiographs; set TEST_RADIOGRAPHS to their folder")
    return folder


@pytest.fixture(autouse=True)
def _away_from_the_users_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The URL of an empty database, or None for SQLite."""
    return request.getfixturevalue("postgres").create() if request.param == "postgresql" else None


@pytest.fixture
def store(tmp_path, database):
    with closing(Store(tmp_path, database, create=True)) as made:
        yield made


@pytest.fixture
def orthanc(tmp_path):
    yield (server := Orthanc(tmp_path / "orthanc"))
    server.stop()


@pytest.fixture(scope="session")
def light(tmp_path_factory):
    """The flags for a small model that scores any picture, where the score is beside the point."""
    return "--model", bundle_1.write(tmp_path_factory.mktemp("light"), "spatial")


@pytest.fixture(scope="session")
def light_model(light):
    return Ensemble.load(Bundle.open(light[1]), "openvino")


@pytest.fixture
def pipeline(tmp_path, light_model):
    yield (made := Pipeline(tmp_path / "data", light_model))
    made.store.close()


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path / "archive") as running:
        yield running


@pytest.fixture
def scripted():
    with ScriptedPacs() as running:
        yield running


@pytest.fixture
def start_node(tmp_path, model):
    """Starts a node with the given TOML and flags. The `model` fixture has compiled the model by then."""
    nodes = []

    def start(*flags, **options):
        nodes.append(NodeProcess(options.pop("folder", tmp_path), *flags, **options))
        return nodes[-1].start()

    yield start
    for node in nodes:
        node.kill()


@pytest.fixture(scope="session")
def route(tmp_path_factory, model):
    """One node and its archive, for the tests that only send it something new."""
    folder = tmp_path_factory.mktemp("route")
    with Archive(folder / "archive") as archive:
        node = NodeProcess(folder, "--pacs", archive.address).start()
        yield node, archive
        node.kill()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
