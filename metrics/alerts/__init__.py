"""Alerts: rules check live runs, and their findings are sent to channels."""
