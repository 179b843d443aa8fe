"""OTLP over HTTP: the route by which OpenTelemetry's exporters send traces."""
