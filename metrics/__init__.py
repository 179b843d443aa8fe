"""All that is derived from runs: rollups, statistics and dashboards."""
