"""A stand-in for a Nexus server, for faults that the real one does not have on request."""

from tests.support.provider import Provider, Reply


class Inbox(Provider):
    """Plays its steps like a `Provider`, and stores every report by default."""

    def script(self, *steps):
        super().script(*(steps or [accept()]))

    @property
    def batches(self):
        return [request.body["runs"] for request in self.requests if "runs" in request.body]

    @property
    def reports(self):
        return [report for batch in self.batches for report in batch]

    @property
    def attempts(self):
        """The latest word on each attempt, in the order they were first heard of."""
        by_revision = sorted(self.reports, key=lambda report: report["revision"])
        latest = {
            (report["run_id"], attempt["stage"], attempt["call"], attempt["number"]): attempt
            for report in by_revision
            for attempt in report.get("attempts", ())
        }
        return list(latest.values())


def accept(uid="project-one"):
    def step(request):
        if request.path.endswith("/project"):
            return Reply(200, {"uid": uid}, {"Nexus-Project": uid})
        if "/policy" in request.path:
            return Reply(200, {"paused": None})
        if "runs" not in request.body:
            return problem(404, "No such run.")
        results = [
            {"run_id": report["run_id"], "status": 201, "url": f"/runs/{report['run_id']}"}
            for report in request.body["runs"]
        ]
        return Reply(200, {"results": results}, {"Nexus-Project": uid})

    return step


def problem(status, detail="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = {"status": status, "detail": detail}
    return Reply(status, body, {"content-type": "application/problem+json", **headers})
