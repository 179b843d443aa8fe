"""The background worker's jobs. Every node runs them, so each must be idempotent."""

# The dotted path of a function without arguments, and the seconds between two calls of it.
JOBS: dict[str, float] = {
    "metrics.rollups.rebuild.update_rollups": 0.5,
    "runs.services.lost_runs.mark_lost_runs": 1,
    "runs.prices.services.reprice_runs": 2,
    "runs.traces.service.expire_traces": 60,
    "nexusweb.accounts.expiry.forget_expired": 3600,
    "nexusweb.resubmission.forget_submissions": 60,
    "nexusweb.deletion.purge_deleted_projects": 5,
    "nexusweb.retention.services.apply_retention": 5,
    "metrics.alerts.evaluate.check_projects": 2,
    "nexusweb.monitoring.alerting.send_deliveries": 1,
    "nexusweb.monitoring.alerting.queue_weekly_reports": 60,
    "metrics.alerts.delivery.forget_old_deliveries": 3600,
}
