"""The four calls of Dataflow's REST API that a submitter makes. It runs nothing by itself."""

import json
import re
import threading
from urllib.parse import urlsplit

from tests.storage.proxy import LoopbackServer, QuietHandler

_ROUTE = re.compile(r"/v1b3/projects/([^/]+)/locations/([^/]+)/jobs(?:/([^/]+)(/messages)?)?")
_ACTIVE = ("JOB_STATE_QUEUED", "JOB_STATE_RUNNING")


class FakeDataflow(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.endpoint = f"http://localhost:{self.server_port}"  # Beam uses REST for this name
        self.jobs = {}
        self.errors = {}
        self.refusals = []  # statuses for the next requests; None lets one pass
        self.on_poll = lambda job: None
        self.polled = threading.Event()

    def add(self, job, state="RUNNING"):
        job["id"] = f"2030-01-01_00_00_00-{len(self.jobs)}"
        job["currentState"] = f"JOB_STATE_{state}"
        self.jobs[job["id"]] = job
        return job

    def end(self, job, state, *errors):
        self.errors[job["id"]] = errors
        job["currentState"] = f"JOB_STATE_{state}"

    @property
    def only_job(self):
        (job,) = self.jobs.values()
        return job

    def active(self):
        return [job for job in self.jobs.values() if job["currentState"] in _ACTIVE]


class _Handler(QuietHandler):
    def serve(self):
        service, body = self.server, self.body()
        project, region, job_id, messages = _ROUTE.fullmatch(urlsplit(self.path).path).groups()
        if status := service.refusals and service.refusals.pop(0):
            self.refuse(status)
        elif self.command == "POST":
            self.reply(service.add(json.loads(body) | {"projectId": project, "location": region}))
        elif job_id is None:
            self.reply({"jobs": service.active()})
        elif job_id not in service.jobs:
            self.refuse(404)
        elif messages:
            self.reply({"jobMessages": [{"messageText": text} for text in service.errors[job_id]]})
        else:
            self.reply(service.jobs[job_id])
            service.polled.set()
            service.on_poll(service.jobs[job_id])

    do_GET = do_POST = serve  # noqa: N815

    def reply(self, content, status=200):
        self.answer(status, json.dumps(content).encode(), [("Content-Type", "application/json")])

    def refuse(self, status):
        self.reply({"error": {"code": status, "message": "The fake service refuses"}}, status)
