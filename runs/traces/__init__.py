"""OpenTelemetry traces, each of which is a run."""
