import pytest

from tests.pipeline.runners.dataflow.fake_service import FakeDataflow
from tests.storage.emulators import *  # noqa: F403


@pytest.fixture
def service(offline):
    with FakeDataflow() as service:
        yield service


@pytest.fixture
def flags(service, gcs_bucket):
    """Beam's flags for a job that goes to the fake service."""
    return [
        "--project=my-project",
        "--region=europe-west4",
        f"--dataflow_endpoint={service.endpoint}",
        "--no_auth",
    ]
