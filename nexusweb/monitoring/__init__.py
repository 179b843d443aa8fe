"""Output for other tools: Prometheus metrics, the badge, and alerts."""
