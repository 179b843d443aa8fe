"""A stand-in for the comment routes of GitHub and GitLab, on loopback.

It follows their documented paging, size limits and refusals. `faults` holds, for a method, what
happens to its next requests instead: an `Answer`, or a function of the forge and the usual work.
"""

import json
import re
import secrets
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

REPO, NUMBER = "owner/repo", 7


class Answer(NamedTuple):
    status: int
    body: object = None
    headers: dict | None = None


def refusal(status, message, headers=None):
    return Answer(status, {"message": message}, headers)


class Forge:
    def __init__(self):
        self.token = secrets.token_hex(10)
        self.may_write = True
        self.comments = {}
        self.pulls = []
        self.requests = []
        self.faults = defaultdict(list)
        self.closing = threading.Event()
        self._ids = count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def bodies(self):
        """What the token's own account has written."""
        return [body for author, body in self.comments.values() if author == self.login]

    def add(self, body, author=None):
        self.comments[key := next(self._ids)] = (author or self.login, body)
        return key

    def answer(self, method, url, headers, sent):
        self.requests.append((method, url.path))

        def work():
            return self._route(method, url, headers, sent)

        fault = self.faults[method].pop(0) if self.faults[method] else None
        return fault(self, work) if callable(fault) else fault or work()

    def _route(self, method, url, headers, sent):
        if not self.is_authorised(headers):
            return refusal(401, "Bad credentials")
        if (method, url.path) == ("GET", f"{self.root}/user"):
            return self.user()
        if (method, url.path) == ("GET", self.root + self.thread):
            return self._page(url)
        if (method, url.path) == ("GET", self.root + self.listing):
            assert dict(parse_qsl(url.query)).items() >= self.latest_first.items()
            return Answer(200, [self.shown_pull(**each) for each in self.pulls])
        if found := re.fullmatch(rf"{self.root}{self.listing}/(\d+)/commits", url.path):
            [pull] = (each for each in self.pulls if each["number"] == int(found[1]))
            return Answer(200, [{self.commit_key: commit} for commit in pull["commits"]])
        if not self.may_write:
            return refusal(403, "Resource not accessible by integration")
        if len(sent.get("body", "")) > self.max_chars:
            return refusal(422, "Validation Failed")
        if (method, url.path) == ("POST", self.root + self.thread):
            return Answer(201, self._shown(self.add(sent["body"])))
        match = re.fullmatch(rf"{self.root}{self.one}/(\d+)", url.path)
        if not match or (key := int(match[1])) not in self.comments:
            return refusal(404, "Not Found")
        if method == "DELETE":
            del self.comments[key]
            return Answer(204)
        assert method == self.edit_method
        self.comments[key] = (self.comments[key][0], sent["body"])
        return Answer(200, self._shown(key))

    def _page(self, url):
        query = dict(parse_qsl(url.query))
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        keys = sorted(self.comments, reverse=self.newest_first)
        link = f'<{self.url}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
        items = [self._shown(key) for key in keys[(page - 1) * size : page * size]]
        return Answer(200, items, {"Link": link} if page * size < len(keys) else None)

    def _shown(self, key):
        author, body = self.comments[key]
        return {"id": key, "body": body, **self.authorship(author)}


class GitHub(Forge):
    """An Enterprise Server, asked with a workflow's token."""

    login = "github-actions[bot]"
    root = "/api/v3"
    thread, one = f"/repos/{REPO}/issues/{NUMBER}/comments", f"/repos/{REPO}/issues/comments"
    edit_method, max_chars, newest_first = "PATCH", 65_536, False
    listing, commit_key = f"/repos/{REPO}/pulls", "sha"
    latest_first = {"state": "all", "sort": "updated", "direction": "desc"}

    def shown_pull(self, number, branch, commits, times, merged_as=None):
        return times | {
            "number": number,
            "html_url": f"https://github.example/{REPO}/pull/{number}",
            "state": "closed" if "closed_at" in times or merged_as else "open",
            "head": {"ref": branch, "sha": commits[-1], "repo": {"id": 1}},
            "base": {"ref": "main", "repo": {"id": 1}},
            "merge_commit_sha": merged_as or "f" * 40,
        }

    @property
    def env(self):
        job = {"GITHUB_ACTIONS": "true", "GITHUB_REF": f"refs/pull/{NUMBER}/merge"}
        job |= {"GITHUB_REPOSITORY": REPO, "GITHUB_API_URL": self.url + self.root}
        return job | {"GITHUB_TOKEN": self.token}

    def is_authorised(self, headers):
        assert headers["User-Agent"]
        assert headers["X-GitHub-Api-Version"] == "2022-11-28"
        return headers["Authorization"] == f"Bearer {self.token}"

    def user(self):
        if self.login.endswith("[bot]"):
            return refusal(403, "Resource not accessible by integration")
        return Answer(200, {"login": self.login})

    def authorship(self, author):
        return {"user": {"login": author}}


class GitLab(Forge):
    login = "project_1_bot"
    root = "/api/v4"
    thread = one = f"/projects/{REPO.replace('/', '%2F')}/merge_requests/{NUMBER}/notes"
    edit_method, max_chars, newest_first = "PUT", 1_000_000, True
    listing, commit_key = f"/projects/{REPO.replace('/', '%2F')}/merge_requests", "id"
    latest_first = {"state": "all", "order_by": "updated_at", "sort": "desc"}

    def shown_pull(self, number, branch, commits, times, merged_as=None):
        return times | {
            "iid": number,
            "web_url": f"https://gitlab.example/{REPO}/-/merge_requests/{number}",
            "state": "merged" if merged_as else "closed" if "closed_at" in times else "opened",
            "source_branch": branch,
            "target_branch": "main",
            "sha": commits[-1],
            "merge_commit_sha": None,
            "squash_commit_sha": merged_as,
        }

    @property
    def env(self):
        job = {"GITLAB_CI": "true", "CI_MERGE_REQUEST_IID": str(NUMBER), "CI_PROJECT_PATH": REPO}
        return job | {"CI_API_V4_URL": self.url + self.root, "GITLAB_TOKEN": self.token}

    def is_authorised(self, headers):
        return headers["PRIVATE-TOKEN"] == self.token

    def user(self):
        return Answer(200, {"username": self.login})

    def authorship(self, author):
        return {"author": {"username": author}}


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        answer = self.server.forge.answer(self.command, urlsplit(self.path), self.headers, sent)
        body = b"" if answer.body is None else json.dumps(answer.body).encode()
        with suppress(OSError):
            self.send_response(answer.status)
            for name, value in {"Content-Length": len(body), **(answer.headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _handle

    def log_message(self, *_):
        pass
