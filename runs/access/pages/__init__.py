"""The pages on which admins manage a project."""
