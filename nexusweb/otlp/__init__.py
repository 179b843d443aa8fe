"""OTLP over HTTP: the routes by which OpenTelemetry's exporters send traces, logs and metrics."""
