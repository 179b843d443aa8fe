"""What a project asks of its runners: retry limits, pauses and a daily budget."""
