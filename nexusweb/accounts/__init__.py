"""Accounts: the first administrator, signing in, passwords and invitations."""
