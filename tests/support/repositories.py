"""A bare remote with clones of it, and shell scripts that work in them."""

import os
import subprocess

GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
GIT_ENV |= {f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")}
GIT_ENV |= {f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")}
COMMIT = "git add -A && git commit -qm work"


def run_in(folder, script):
    command = ["sh", "-ec", script]
    return subprocess.check_output(command, cwd=folder, env=os.environ | GIT_ENV, text=True).strip()


def make_remote(folder):
    """`folder/remote`, with the clones `agent` and `person`. It has the files a, b and c."""
    run_in(
        folder,
        f"""git init -q --bare -b main remote; git init -q -b main person; cd person
        for name in a b c; do seq 20 > $name; done; {COMMIT}
        git remote add origin ../remote; git push -qu origin main
        git clone -q ../remote ../agent""",
    )
