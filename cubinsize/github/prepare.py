"""The Action's step before the uploads: measures, checks, compares and drafts the comment."""

from collections.abc import Sequence
from pathlib import Path

import cubinsize
from cubinsize.atomic import write_atomically
from cubinsize.budget.parser import find_budget_path, read_budget, resolve_budget
from cubinsize.budget.paths import resolve_paths, resolve_source_roots
from cubinsize.errors import CubinsizeError, UsageError
from cubinsize.github import artifacts, forks, runner
from cubinsize.github.annotations import annotate_budget, annotate_growth
from cubinsize.github.api import GitHubClient
from cubinsize.github.baseline import find_baseline
from cubinsize.github.change import BuiltChange, find_change
from cubinsize.github.commit_graph import CommitGraph
from cubinsize.github.event import WorkflowEvent, format_run_url, read_event
from cubinsize.github.inputs import ActionInputs, read_choice_input, read_inputs, read_when_input
from cubinsize.github.step_state import CommentDraft, StepState, get_work_directory, save_step_state
from cubinsize.output import markdown
from cubinsize.output.document import Paragraph
from cubinsize.output.views.review import render_comment, render_trend
from cubinsize.query.totals import compute_totals
from cubinsize.review.comparison import BaselineSource
from cubinsize.review.job import JobReview, TriggerMode, create_job_review, should_post_comment
from cubinsize.review.trend import encode_series
from cubinsize.text import CodeSpan, Sentence

_OUTPUT_METRICS = ("file_bytes", "bytes", "instructions")


def run_prepare_step() -> int:
    """Run the step. A failed check does not fail it, so that the uploads and the comment follow."""
    try:
        step = (
            _run_post_mode
            if read_choice_input("mode", "check", "post") == "post"
            else _run_check_mode
        )
        save_step_state(step(read_event()))
    except CubinsizeError as error:
        failure = Sentence(t"❌ cubinsize could not finish: {CodeSpan(str(error)[:1000])}")
        runner.add_to_summary(markdown.render_markdown([Paragraph(failure)], 0))
        raise
    return 0


def _run_check_mode(event: WorkflowEvent) -> StepState:
    inputs = read_inputs()
    key, policy = inputs.key, inputs.policy
    budget = resolve_budget(find_budget_path(inputs.budget or None))
    paths = policy.paths or resolve_paths(budget)
    if not paths:
        raise UsageError("nothing to check: set the `paths` input, or `paths` in the budget file")
    workspace = Path(runner.get_variable("GITHUB_WORKSPACE"))
    roots = resolve_source_roots(budget) if "source_roots" in budget.setting_lines else [workspace]
    snapshot = cubinsize.measure(paths, source_roots=roots)
    input_baseline = BaselineSource(cubinsize.measure(inputs.baseline)) if inputs.baseline else None
    with GitHubClient() as api:
        history = CommitGraph(api)
        change = find_change(api, history, event, inputs)
        commit = change.get_display_commit(history)
        baseline = input_baseline or find_baseline(api, history, key, change)
    result = create_job_review(key, commit, snapshot, baseline, budget, policy)

    artifact = _stage_snapshot(result, change, inputs)
    runner.set_outputs(_collect_outputs(result))
    draft = _create_draft(
        result, change.pull.number if change.pull and policy.comment != "never" else None
    )
    # the API's data is current, whereas the event may be hours old
    if change.pull and not event.pull_request:
        draft.is_current = change.pull.head.sha == result.commit
    _stage_pages([_write_page(result)] if _should_write_page(inputs.report, result, draft) else [])
    _log_review(result)
    annotate_budget(result.check, fail=policy.fail)
    if result.check.diff and draft.may_create:
        annotate_growth(result.check.diff)
    return StepState(
        exit_code=result.check.exit_code if policy.fail else 0,
        drafts=[draft],
        run_url=format_run_url(runner.get_variable("GITHUB_RUN_ID")),
        artifact=artifact,
    )


def _stage_snapshot(result: JobReview, change: BuiltChange, inputs: ActionInputs) -> str:
    """Write the snapshot and its related files for upload, and return the artifact's name."""
    data_directory, budget_name = _create_work_subdirectory("data"), result.check.budget.name
    cubinsize.save_snapshot(result.check.snapshot, data_directory / artifacts.SNAPSHOT_MEMBER)
    # The `snapshot` output outlives the work directory. As a plain file in the runner's directory,
    # it can be deleted by the runner even if a container's root user wrote it.
    output_path = get_work_directory().with_name(f"{get_work_directory().name}.snap")
    write_atomically(output_path, (data_directory / artifacts.SNAPSHOT_MEMBER).read_bytes())
    if change.pull:
        name = artifacts.REQUEST_PREFIX + result.key
        base = result.baseline.base if inputs.base else None
        request = forks.CommentRequest(
            change.pull.number,
            change.built_commit,
            change.event.sha,
            budget_name,
            result.policy,
            base,
            inputs.report,
        )
        forks.write_request(
            data_directory,
            request,
            read_budget(budget_name) if budget_name else b"",
            result.baseline,
        )
    else:
        name, index_directory = (
            artifacts.format_baseline_name(result.key, change.built_commit),
            _create_work_subdirectory("receipt"),
        )
        # otherwise one failed request would restart the series
        if not result.baseline.error_message:
            write_atomically(
                data_directory / artifacts.SERIES_MEMBER, encode_series(result.trend.points)
            )
        write_atomically(index_directory / "saved-as.txt", name.encode())
        runner.set_outputs(
            {"receipt": artifacts.format_index_name(result.key), "receipt-data": index_directory}
        )
    runner.set_outputs({"artifact": name, "data": data_directory, "snapshot": output_path})
    return name


def _run_post_mode(event: WorkflowEvent) -> StepState:
    run = forks.get_finished_run(event)
    report, drafts, pages, exit_code = read_when_input("report"), [], [], 0
    with GitHubClient() as api:
        pulls = forks.list_open_pull_requests(api, run)
        for artifact in forks.list_request_artifacts(api, run) if pulls else ():
            try:
                if reviewed := forks.create_request_review(api, artifact, pulls):
                    request, result = reviewed
                    drafts.append(_create_draft(result, request.number))
                    report_mode = request.report if report == "auto" else report
                    if _should_write_page(report_mode, result, drafts[-1]):
                        pages.append(_write_page(result))
            except CubinsizeError as error:  # the other jobs of a matrix still get their comments
                runner.annotate("error", f"No comment for artifact {artifact.id}: {error}")
                exit_code = error.exit_code
    _stage_pages(pages)
    runner.log(f"Run {run.id} left data for {len(drafts)} comments on an open pull request's head.")
    return StepState(exit_code, drafts, format_run_url(run.id), must_comment=True)


def _create_draft(result: JobReview, pull_number: int | None) -> CommentDraft:
    text, trend = render_comment(result), render_trend(result)
    return CommentDraft(
        result.key, text, result.commit, pull_number, should_post_comment(result), trend=trend
    )


def _should_write_page(mode: TriggerMode, result: JobReview, draft: CommentDraft) -> bool:
    """In auto mode, write a page only if a comment or a failure links to it: it takes megabytes."""
    if mode == "auto":
        return not result.check.passed or (draft.number is not None and draft.may_create)
    return mode == "always"


def _collect_outputs(result: JobReview) -> dict[str, object]:
    build_totals = compute_totals(result.check.snapshot)
    outputs: dict[str, object] = {
        "passed": result.check.passed,
        "violations": result.check.violation_count,
        "baseline-commit": result.baseline.commit,
    }
    for metric in _OUTPUT_METRICS:
        name = metric.replace("_", "-")
        outputs[name] = getattr(build_totals, metric)
        outputs[f"{name}-change"] = result.check.diff and result.check.diff.totals[metric].delta
    return outputs


def _write_page(result: JobReview) -> Path:
    page = _create_work_subdirectory("pages") / f"cubinsize-{result.key}.html"
    html = cubinsize.render(result.check.diff or cubinsize.report(result.check.snapshot), "html")
    write_atomically(page, html.encode())
    return page


def _stage_pages(pages: Sequence[Path]) -> None:
    """Upload a single page as is, so that it opens in the browser, and several as a zip."""
    if pages:
        is_zip = len(pages) > 1
        runner.set_outputs({"pages": pages[0].parent if is_zip else pages[0], "zip-pages": is_zip})


def _log_review(result: JobReview) -> None:
    baseline = result.baseline
    source = baseline.commit or ("the `baseline` input" if baseline.snapshot else "none")
    parts = [
        cubinsize.render(part) for part in (result.check, result.check.diff) if part is not None
    ]
    runner.log("\n".join([f"Key: {result.key}\nBaseline: {source}\n", *parts]))


def _create_work_subdirectory(name: str) -> Path:
    directory = get_work_directory() / name
    directory.mkdir(exist_ok=True)
    return directory
