"""The overview, project, compare and weekly pages: what each shows, and its view."""
