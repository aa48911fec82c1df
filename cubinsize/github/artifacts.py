"""Name, list and download the Action's artifacts."""

import io
import zipfile
from collections.abc import Iterable

from cubinsize.errors import FormatError, wrap_parser_errors
from cubinsize.github.api import MAX_RESPONSE_BYTES, GitHubClient
from cubinsize.github.schemas import Artifact, ArtifactPage

SNAPSHOT_MEMBER, SERIES_MEMBER = "build.snap", "series.json"
REQUEST_PREFIX = "cubinsize_pull-"  # a pull request's artifact, which is never a baseline


def format_baseline_name(key: str, commit: str) -> str:
    return f"cubinsize-{key}-{commit}"


def format_index_name(key: str) -> str:
    """Return the name of the index artifact, a few bytes that are uploaded with each snapshot.

    GitHub finds artifacts only by exact name, and a snapshot's name contains its commit. Index
    artifacts share a name, so one request lists them.
    """
    return f"cubinsize_saved-{key}"


def list_index_artifacts(api: GitHubClient, key: str) -> list[Artifact]:
    pages = api.iter_pages(
        f"{api.repository}/actions/artifacts", ArtifactPage, name=format_index_name(key)
    )
    return [artifact for artifact in next(pages).artifacts if not artifact.expired]


def list_artifacts(api: GitHubClient, run: int | str | None = None, **query: str) -> list[Artifact]:
    """Return the unexpired artifacts of `run`, or of all runs, newest first."""
    path = f"{api.repository}/actions/{f'runs/{run}/' if run else ''}artifacts"
    artifacts = (
        artifact
        for page in api.iter_pages(path, ArtifactPage, **query)
        for artifact in page.artifacts
    )
    return sorted(
        (artifact for artifact in artifacts if not artifact.expired),
        key=lambda artifact: -artifact.id,
    )


def download_members(
    api: GitHubClient, artifact: Artifact, names: Iterable[str]
) -> dict[str, bytes]:
    """Return the members of `artifact` that are among `names`, without writing to disk."""
    data = api.download(f"{api.repository}/actions/artifacts/{artifact.id}/zip")
    with wrap_parser_errors("zip file"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        present = set(archive.namelist())
        if SNAPSHOT_MEMBER not in present:
            raise FormatError(f"it has no {SNAPSHOT_MEMBER}")
        return {name: _read_member(archive, name) for name in names if name in present}


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    info = archive.getinfo(name)
    # zipfile bounds the output of one read only for these two methods.
    is_bounded = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if info.file_size > MAX_RESPONSE_BYTES or not is_bounded:
        raise FormatError(f"{name} is larger than {MAX_RESPONSE_BYTES >> 20} MiB, or oddly packed")
    with archive.open(info) as file:
        return file.read(info.file_size + 1)
