"""The background worker's jobs. Every node runs them, so each must bear running twice at once."""

# The dotted path of a function without arguments, and the seconds between two calls of it.
JOBS: dict[str, float] = {
    "metrics.rollups.recounting.keep_up": 0.5,
    "runs.lost.mark_lost_runs": 1,
    "runs.prices.changing.reprice_runs": 2,
    "runs.traces.expiry.expire_traces": 60,
    "nexusweb.accounts.expiry.forget_expired": 3600,
    "nexusweb.deletion.purge_deleted_projects": 5,
    "nexusweb.retention.expiring.apply_retention": 5,
    "metrics.alerts.checking.check_projects": 2,
    "nexusweb.monitoring.alerting.send_deliveries": 1,
    "nexusweb.monitoring.alerting.queue_weekly_reports": 60,
    "metrics.alerts.delivering.forget_old_deliveries": 3600,
}
