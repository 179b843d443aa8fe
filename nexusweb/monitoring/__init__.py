"""What leaves the site for other tools: Prometheus metrics, the badge, and alerts."""
