"""Projects, their members and tokens, and the audit trail."""
