"""Scripts that run inside the sandbox, where Nexus itself cannot be imported.

They tell of what they find in the file that `NEXUS_SANDBOX_NOTES` names, as `kind: sentence`.
"""
