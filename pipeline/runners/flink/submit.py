"""Hand a graph to Beam's job server, which translates it and submits it to Flink."""

import contextlib
import os
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import (
    beam_artifact_api_pb2_grpc,
    beam_job_api_pb2,
    beam_job_api_pb2_grpc,
)
from apache_beam.runners.portability import artifact_service
from apache_beam.runners.portability.portable_runner import JobServiceHandle, PortableRunner

from soundshard.pipeline.runners.base import Graph


def describe(graph: Graph, options: PipelineOptions) -> Any:
    """The pipeline as the protocol buffer that the job server takes."""
    pipeline = beam.Pipeline(PortableRunner(), options)
    graph(pipeline)
    with contextlib.suppress(OSError):  # a step in another language keeps files there
        os.rmdir(pipeline.local_tempdir)  # Beam removes it only after a run of its own
    return PortableRunner.get_proto_pipeline(pipeline, options)


def direct_channel(address: str) -> grpc.Channel:
    """A channel that ignores the user's proxy, which gRPC would use even for loopback."""
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


class Submission(JobServiceHandle):
    """A job that was sent to the job server. Creating this object sends it."""

    def __init__(self, channel: grpc.Channel, pipeline: Any, settings: dict[str, Any]) -> None:
        super().__init__(beam_job_api_pb2_grpc.JobServiceStub(channel), PipelineOptions([]))
        self._settings = settings
        self._id, self._messages, _ = self.submit(pipeline)

    def get_pipeline_options(self) -> Any:
        return self.encode_pipeline_options(self._settings)

    def stage(self, pipeline: Any, address: str, token: str) -> None:
        files = artifact_service.BeamFilesystemHandler(None).file_reader
        with direct_channel(address) as channel:
            service = beam_artifact_api_pb2_grpc.ArtifactStagingServiceStub(channel)
            artifact_service.offer_artifacts(
                service, artifact_service.ArtifactRetrievalService(files), token
            )

    def refusal(self) -> str | None:
        """Why the job did not reach Flink, if the job server has given up."""
        state = self.job_service.GetState(beam_job_api_pb2.GetJobStateRequest(job_id=self._id))
        if state.state != beam_job_api_pb2.JobState.FAILED:
            return None
        reports = (message.message_response for message in self._messages)
        errors = (r.message_text for r in reports if r.importance == r.JOB_MESSAGE_ERROR)
        return next(errors, "no reason was given")
