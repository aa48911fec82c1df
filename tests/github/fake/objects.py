"""GitHub's objects, with every field that its OpenAPI description requires."""

WEB = "https://github.example"
TIME = "2026-01-01T00:00:00Z"


def _make_urls(names):
    return {f"{name}_url" if name != "url" else name: f"{WEB}/{name}" for name in names.split()}


def make_user(login):
    urls = "url avatar events followers following gists html organizations received_events repos"
    return {
        **_make_urls(f"{urls} starred subscriptions"),
        "login": login,
        "id": 41898282,
        "node_id": "U",
        "gravatar_id": "",
        "site_admin": False,
        "type": "Bot" if login.endswith("[bot]") else "User",
    }


def make_profile(login):
    return {
        **make_user(login),
        "user_view_type": "public",
        **dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"]),
        **dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0),
        "created_at": TIME,
        "updated_at": TIME,
    }


def make_repository(repository_id, owner):
    urls = """url archive assignees blobs branches collaborators comments commits compare contents
        contributors deployments downloads events forks git_commits git_refs git_tags hooks html
        issue_comment issue_events issues keys labels languages merges milestones notifications
        pulls releases stargazers statuses subscribers subscription tags teams trees clone git ssh
        svn"""
    counts = """forks forks_count open_issues open_issues_count size stargazers_count watchers
        watchers_count"""
    flags = """archived disabled fork has_downloads has_issues has_pages has_projects has_wiki
        private"""
    return {
        **_make_urls(urls),
        **dict.fromkeys(counts.split(), 0),
        **dict.fromkeys(flags.split(), False),
        **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
        **dict.fromkeys(["created_at", "pushed_at", "updated_at"], TIME),
        "id": repository_id,
        "node_id": "R",
        "name": "app",
        "full_name": f"{owner}/app",
        "owner": make_user(owner),
        "default_branch": "main",
    }


def make_branch(repo, ref, sha):
    owner = repo["owner"]
    return {"label": f"{owner['login']}:{ref}", "ref": ref, "sha": sha, "repo": repo, "user": owner}


def make_pull_request(number, head, base):
    links = "comments commits statuses html issue review_comments review_comment self"
    urls = "url comments commits diff html issue patch review_comment review_comments statuses"
    empty = """assignee auto_merge body closed_at merge_commit_sha mergeable merged_at merged_by
        milestone"""
    counts = "additions changed_files comments commits deletions review_comments"
    return {
        **_make_urls(urls),
        **dict.fromkeys(empty.split()),
        **dict.fromkeys(counts.split(), 0),
        **dict.fromkeys(["locked", "maintainer_can_modify", "merged"], False),
        "_links": {name: {"href": WEB} for name in links.split()},
        "id": 9000 + number,
        "node_id": "P",
        "number": number,
        "state": "open",
        "title": "A change",
        "labels": [],
        "user": head["user"],
        "head": head,
        "base": base,
        "author_association": "NONE",
        "mergeable_state": "unknown",
        "created_at": TIME,
        "updated_at": TIME,
    }


def _make_parents(shas):
    return [{"sha": sha, **_make_urls("url html")} for sha in shas]


def _make_git_commit(sha, parents):
    person = {"name": "octo", "email": "octo@github.example", "date": TIME}
    unsigned = dict.fromkeys(["signature", "payload", "verified_at"])
    return {
        **_make_urls("url html"),
        "sha": sha,
        "node_id": "C",
        "author": person,
        "committer": person,
        "tree": {"sha": sha, "url": WEB},
        "message": "A commit",
        "parents": _make_parents(parents),
        "verification": {"verified": False, "reason": "unsigned", **unsigned},
    }


def make_commit(sha, parents):
    return {
        **_make_urls("url html comments"),
        "sha": sha,
        "node_id": "C",
        "commit": {**_make_git_commit(sha, parents), "comment_count": 0},
        "author": {},
        "committer": {},
        "parents": _make_parents(parents),
    }


def make_changed_file(name, old, new):
    """Return a changed file. `old` and `new` are blob ids, or None."""
    return {
        **_make_urls("blob raw contents"),
        **dict.fromkeys(["additions", "deletions", "changes"], 1),
        "filename": name,
        "sha": new or old,
        "status": "added" if old is None else "removed" if new is None else "modified",
    }


def make_comparison(base, merge_base, commits, files):
    return {
        **_make_urls("url html permalink diff patch"),
        **dict.fromkeys(["ahead_by", "behind_by", "total_commits"], 1),
        "base_commit": base,
        "merge_base_commit": merge_base,
        "status": "diverged",
        "commits": commits,
        "files": files,
    }


def make_comment(comment_id, pull, login, body):
    """Return a comment. `login` is None for a deleted account."""
    return {
        **_make_urls("url issue"),
        **({} if body is None else {"body": body}),
        "id": comment_id,
        "node_id": "IC",
        "html_url": f"{WEB}/octo/app/pull/{pull}#issuecomment-{comment_id}",
        "user": login and make_user(login),
        "created_at": TIME,
        "updated_at": TIME,
    }


def make_artifact(artifact_id, name, size, run, *, expired):
    return {
        **_make_urls("url archive_download"),
        **dict.fromkeys(["created_at", "updated_at", "expires_at"], TIME),
        "id": artifact_id,
        "node_id": "A",
        "name": name,
        "size_in_bytes": size,
        "expired": expired,
        "workflow_run": run,
    }


def make_error(status, message, **fields):
    return {"message": message, "documentation_url": f"{WEB}/docs", "status": str(status), **fields}
