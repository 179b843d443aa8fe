from prometheus_client.parser import text_string_to_metric_families

from runs.services.corrections import delete_runs
from tests.support.reports import Api, failed, make_project, report, store, succeeded


def scraped(api):
    """Each value, by its name and any label but the project."""
    answer = api.get("/metrics")
    assert answer["Content-Type"].startswith("text/plain; version=0.0.4")
    values = {}
    for family in text_string_to_metric_families(answer.content.decode()):
        assert family.type == "gauge"
        for sample in family.samples:
            assert sample.labels.pop("project") == api.project.slug
            values[":".join([sample.name, *sample.labels.values()])] = sample.value
    return values


def test_the_figures_are_those_of_the_tokens_project(api):
    store(make_project("other"), report(status="failed"))
    at = {"started_at": 1_760_000_000}
    api.send(
        report("1", attempts=[failed("rate_limit"), succeeded()], **at),
        report("2", "failed", attempts=[failed("auth")], **at),
        report("3", "skipped", **at),
    )
    assert {name: value for name, value in scraped(api).items() if value} == {
        "nexus_runs:succeeded": 1,
        "nexus_runs:failed": 1,
        "nexus_runs:skipped": 1,
        "nexus_errors:rate_limit": 1,
        "nexus_errors:auth": 1,
        "nexus_failed_runs:auth": 1,
        "nexus_retries": 1,
        "nexus_recovered_runs": 1,
        "nexus_recent_success_rate": 0.5,
        "nexus_recent_runs": 2,
        "nexus_target_success_rate": 0.9,
        "nexus_last_run_timestamp_seconds": 1_760_000_000,
    }


def test_totals_fall_with_deletion_and_an_unknown_rate_is_left_out(api):
    api.send(report())
    delete_runs(api.project, api.project.runs.all())
    values = scraped(api)
    assert values["nexus_runs:succeeded"] == 0
    assert not {"nexus_recent_success_rate", "nexus_last_run_timestamp_seconds"} & set(values)


def test_a_label_stays_text(db):
    assert scraped(Api(make_project('日本"}\\ 1\nx')))["nexus_retries"] == 0
