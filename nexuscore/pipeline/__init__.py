"""Multi-step work: the sandbox, pipelines and self-healing."""
