"""Count each call of an agent's session once, however it arrives.

Transcripts and telemetry add their steps to the session's stored ones (`matching`). Each of those
belongs to the innermost wrapped run that made it, and otherwise to the session's own run
(`owners`). A run's figures then follow from the steps that it has (`figures`).
"""
