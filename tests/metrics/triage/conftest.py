from tests.support.members import admin, engineer, viewer

__all__ = ["admin", "engineer", "viewer"]
