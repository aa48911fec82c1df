"""The endpoints that the Action calls, with GitHub's edge cases, on two loopback ports."""

import io
import json
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.github.fake import objects

PREFIX = "/api/v3"  # as on Enterprise Server
UPSTREAM, FORK = objects.make_repository(700, "octo"), objects.make_repository(701, "stranger")
BOT = "github-actions[bot]"
WRITE_TOKEN, READ_TOKEN, USER_TOKEN, APP_TOKEN = (f"secret-{kind}-token" for kind in "wrua")
LOGINS = {WRITE_TOKEN: BOT, READ_TOKEN: BOT, USER_TOKEN: "octo", APP_TOKEN: "sizes[bot]"}
SIGNATURE = "secret-signature"

_REPO = "/repos/{owner}/{repo}"
_ROUTES = {
    ("GET", "/user"): "_get_user",
    ("GET", f"{_REPO}/commits"): "_list_commits",
    ("GET", f"{_REPO}/compare/{{basehead}}"): "_compare_commits",
    ("GET", f"{_REPO}/pulls"): "_list_pulls",
    ("GET", f"{_REPO}/pulls/{{pull_number}}"): "_get_pull",
    ("GET", f"{_REPO}/issues/{{issue_number}}/comments"): "_list_comments",
    ("POST", f"{_REPO}/issues/{{issue_number}}/comments"): "_create_comment",
    ("PATCH", f"{_REPO}/issues/comments/{{comment_id}}"): "_update_comment",
    ("GET", f"{_REPO}/actions/artifacts"): "_list_artifacts",
    ("GET", f"{_REPO}/actions/runs/{{run_id}}/artifacts"): "_list_artifacts",
    ("GET", f"{_REPO}/actions/artifacts/{{artifact_id}}/{{archive_format}}"): "_download_artifact",
}


class RecordedRequest(NamedTuple):
    method: str
    path: str
    route: str
    query: dict
    body: dict | None
    token: str


class MockResponse(NamedTuple):
    status: int
    body: object = None  # JSON, or bytes
    headers: dict | None = None


def make_error_response(status, message, headers=None, **fields):
    return MockResponse(status, objects.make_error(status, message, **fields), headers)


NOT_FOUND = make_error_response(404, "Not Found")
FORBIDDEN = "Resource not accessible by integration"


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


class FakeGitHub:
    def __init__(self, tls=None):
        self.parents = {}  # by commit, oldest first
        self.branches = {}  # the commit that each is at
        self.trees = {}  # by commit: the id of the blob of each file
        self.pulls = {}
        self.comments = {}  # by pull request
        self.artifacts = []
        self.blobs = {}
        self.exchanges = []  # (Call, Reply)
        self.blob_headers = []
        self.faults = []
        self._ids = count(5_000_000_000)  # past 32 bits
        self._servers = [
            start_server(self._handle_request, tls),
            start_server(self._handle_blob_request, tls),
        ]
        host = "https://127.0.0.1" if tls else "http://127.0.0.1"
        self.origin, self.blob_origin = (f"{host}:{server.server_port}" for server in self._servers)
        self.url = self.origin + PREFIX

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def add_commit(self, *parents, sha=None):
        sha = sha or f"{next(self._ids):x}"[::-1].ljust(40, "c")
        self.parents[sha] = list(parents)
        return sha

    def open_pull(self, number, head, base, repo=UPSTREAM, ref="feature", into="main"):
        sides = objects.make_branch(repo, ref, head), objects.make_branch(UPSTREAM, into, base)
        self.pulls[number] = objects.make_pull_request(number, *sides)
        return self.pulls[number]

    def add_comment(self, pull, login, body):
        self.comments.setdefault(pull, []).append(
            objects.make_comment(next(self._ids), pull, login, body)
        )
        return self.comments[pull][-1]

    def list_comment_bodies(self, pull):
        return [comment.get("body") for comment in self.comments.get(pull, [])]

    def upload_artifact(self, name, data, run, head_sha, repo=UPSTREAM, *, expired=False):
        """Return the artifact's URL, or None if the run has one of that name."""
        if any(
            (artifact["name"], artifact["workflow_run"]["id"]) == (name, run)
            for artifact in self.artifacts
        ):
            return None
        origin = {"id": run, "repository_id": UPSTREAM["id"], "head_repository_id": repo["id"]}
        origin |= {"head_branch": "main", "head_sha": head_sha}
        artifact_id = next(self._ids)
        self.artifacts.append(
            objects.make_artifact(artifact_id, name, len(data), origin, expired=expired)
        )
        self.blobs[artifact_id] = data
        return f"{objects.WEB}/octo/app/actions/runs/{run}/artifacts/{artifact_id}"

    def inject_fault(self, method, route_suffix, reply, *, times=1, takes_effect=False):
        """Answer the next calls whose route ends in `route_suffix` with `reply`; None
        disconnects.
        """
        self.faults += [(method, route_suffix, reply, takes_effect)] * times

    def list_requests(self, method, route_suffix=""):
        requests = (call for call, _ in self.exchanges)
        return [
            call for call in requests if call.method == method and call.route.endswith(route_suffix)
        ]

    def _handle_request(self, request, body):
        url = urlsplit(request.path)
        path = url.path.replace(f"/repositories/{UPSTREAM['id']}/", "/repos/octo/app/")
        for (method, route), name in _ROUTES.items():
            pattern = re.sub(r"{\w+}", "([^/]+)", route.replace(_REPO, "/repos/octo/app"))
            if method == request.command and (match := re.fullmatch(PREFIX + pattern, path)):
                token = request.headers.get("Authorization", "").removeprefix("Bearer ")
                query, fields = dict(parse_qsl(url.query)), json.loads(body or "null")
                call = RecordedRequest(method, url.path, route, query, fields, token)
                reply = self._dispatch_request(
                    call, request.headers, getattr(self, name), match.groups()
                )
                self.exchanges.append((call, reply))
                return reply
        return NOT_FOUND

    def _dispatch_request(self, call, headers, endpoint, arguments):
        if not headers.get("User-Agent") or headers.get("X-GitHub-Api-Version") != "2022-11-28":
            return make_error_response(400, "Bad request")
        if call.token not in LOGINS:
            return make_error_response(401, "Bad credentials")
        if call.method != "GET" and call.token == READ_TOKEN:
            needed = {"X-Accepted-GitHub-Permissions": "issues=write; pull_requests=write"}
            return make_error_response(403, FORBIDDEN, needed | {"x-ratelimit-remaining": "990"})
        for fault in self.faults:
            method, route_suffix, reply, takes_effect = fault
            if method == call.method and call.route.endswith(route_suffix):
                self.faults.remove(fault)
                if takes_effect:
                    endpoint(call, *arguments)
                return reply
        return endpoint(call, *arguments)

    def _handle_blob_request(self, request, _):
        self.blob_headers.append(dict(request.headers))
        if "Authorization" in request.headers or not request.path.endswith(SIGNATURE):
            return MockResponse(401, b"<Error>InvalidAuthenticationInfo</Error>")
        blob = self.blobs.get(int(urlsplit(request.path).path[1:]))
        return (
            MockResponse(503, b"<Error>ServerBusy</Error>")
            if blob is None
            else MockResponse(200, blob)
        )

    def _paginate(self, call, items, wrap=list):
        size, page = min(int(call.query.get("per_page", 30)), 100), int(call.query.get("page", 1))
        headers = {}
        if page * size < len(items):
            path = call.path.replace("/repos/octo/app/", f"/repositories/{UPSTREAM['id']}/")
            pages = {"next": page + 1, "last": -(-len(items) // size)}
            headers["Link"] = ", ".join(
                f'<{self.origin}{path}?{urlencode(call.query | {"page": to})}>; rel="{name}"'
                for name, to in pages.items()
            )
        return MockResponse(200, wrap(items[(page - 1) * size : page * size]), headers)

    def _get_user(self, call):
        if call.token == USER_TOKEN:
            return MockResponse(200, objects.make_profile("octo"))
        return make_error_response(403, FORBIDDEN)

    def _iter_ancestors(self, sha):
        """Yield the ancestors of `sha` on all branches, newest first."""
        reachable = {sha}
        for commit, parents in reversed(self.parents.items()):
            if commit in reachable:
                reachable.update(parents)
                yield objects.make_commit(commit, parents)

    def _list_commits(self, call):
        commits = list(self._iter_ancestors(call.query["sha"]))
        return self._paginate(call, commits) if commits else NOT_FOUND

    def _compare_commits(self, call, basehead):
        names = [self.branches.get(name, name) for name in unquote(basehead).split("...")]
        base, head = (list(self._iter_ancestors(name)) for name in names)
        common = next((commit for commit in base if commit in head), None)
        if common is None:
            return NOT_FOUND
        old, new = (self.trees.get(commit["sha"], {}) for commit in (common, head[0]))
        changed = [name for name in old | new if old.get(name) != new.get(name)]
        files = [objects.make_changed_file(name, old.get(name), new.get(name)) for name in changed]
        commits = [commit for commit in reversed(head) if commit not in base]
        commits = commits[: int(call.query["per_page"])] if call.query else commits[-250:]
        return MockResponse(200, objects.make_comparison(base[0], common, commits, files))

    def _list_pulls(self, call):
        query = call.query["state"], call.query["head"]
        pulls = [p for p in self.pulls.values() if (p["state"], p["head"]["label"]) == query]
        return self._paginate(call, pulls)

    def _get_pull(self, _, number):
        return (
            MockResponse(200, self.pulls[int(number)]) if int(number) in self.pulls else NOT_FOUND
        )

    def _list_comments(self, call, pull):
        return self._paginate(call, self.comments.get(int(pull), []))

    def _create_comment(self, call, pull):
        return _validate_body(call.body["body"], "unprocessable", "data", "Body") or MockResponse(
            201, self.add_comment(int(pull), LOGINS[call.token], call.body["body"])
        )

    def _update_comment(self, call, comment_id):
        """As on GitHub, a token that can write can edit anyone's comment."""
        if invalid := _validate_body(call.body["body"], "custom", "body", "body"):
            return invalid
        for comment in (comment for thread in self.comments.values() for comment in thread):
            if comment["id"] == int(comment_id):
                comment["body"] = call.body["body"]
                return MockResponse(200, comment)
        return NOT_FOUND

    def _list_artifacts(self, call, run=None):
        artifacts = [
            artifact
            for artifact in reversed(self.artifacts)
            if call.query.get("name", artifact["name"]) == artifact["name"]
            and run in (None, str(artifact["workflow_run"]["id"]))
        ]
        return self._paginate(
            call, artifacts, lambda page: {"total_count": len(artifacts), "artifacts": page}
        )

    def _download_artifact(self, _, artifact_id, archive_format):
        artifact = next(
            (artifact for artifact in self.artifacts if artifact["id"] == int(artifact_id)), None
        )
        if artifact is None or artifact["expired"] or archive_format != "zip":
            return make_error_response(410, "Artifact has expired")
        return MockResponse(
            302, b"", {"Location": f"{self.blob_origin}/{artifact_id}?sig={SIGNATURE}"}
        )


def _validate_body(body, code, field, label):
    if body.strip() and len(body) <= 65536:
        return None
    cause = "is too long (maximum is 65536 characters)" if body.strip() else "cannot be blank"
    detail = {"resource": "IssueComment", "code": code, "field": field}
    return make_error_response(
        422, "Validation Failed", errors=[{**detail, "message": f"{label} {cause}"}]
    )


def start_server(handle_request, tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = handle_request(
                self, self.rfile.read(int(self.headers.get("Content-Length", 0)))
            )
            if reply is None:
                return
            is_json = not isinstance(reply.body, bytes)
            body = json.dumps(reply.body).encode() if is_json else reply.body
            self.send_response(reply.status)
            self.send_header("Content-Type", "application/json" if is_json else "text/html")
            self.send_header("Content-Length", str(len(body)))
            for name, value in (reply.headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_PATCH = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    return server
