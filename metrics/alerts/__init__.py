"""Alerts: rules judge live runs, and what they find goes to channels."""
