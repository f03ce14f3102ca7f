import pytest

from tests.pipeline.runners.dataflow.stand_in import StandIn
from tests.storage.emulators import *  # noqa: F403


@pytest.fixture
def service(offline):
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def flags(service, gcs_bucket):
    """Beam's flags for a job that goes to the stand-in."""
    return [
        "--project=my-project",
        "--region=europe-west4",
        f"--dataflow_endpoint={service.endpoint}",
        "--no_auth",
    ]
