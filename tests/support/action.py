"""Runs the steps of action.yml as GitHub's runner would, for the expressions that it uses."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def use_action(folder, env, inputs, *, job_status="success"):
    """Returns the job's exit code, what it printed, and the outputs of the step `run`."""
    context = {f"env.{name}": value for name, value in env.items()} | {"job.status": job_status}
    for name, declared in ACTION["inputs"].items():
        context[f"inputs.{name}"] = inputs.get(name, _fill(declared["default"], context))
    given = {name: context[f"inputs.{name}"] for name in ACTION["inputs"]}
    context["toJSON(inputs)"] = json.dumps(given, indent=2)
    files = {name: folder / name for name in ("GITHUB_OUTPUT", "GITHUB_PATH")}
    env = env | files | {"RUNNER_TEMP": folder / "temp", "GITHUB_ACTION_PATH": ROOT}
    code, printed, outputs = 0, "", {}
    for step in ACTION["runs"]["steps"]:
        files["GITHUB_OUTPUT"].write_text("")
        condition = step.get("if", "always()")
        if _value(condition, context) and (code == 0 or "always()" in step.get("if", "")):
            if "uses" in step:
                files["GITHUB_OUTPUT"].write_text(f"python-path={sys.executable}")
                printed += f"Used {step['uses']} with {step['with']}\n"
            else:
                done = _run(step, folder, env, context)
                code, printed = code or done.returncode, printed + done.stdout
        own = dict(re.findall("(.*?)=(.*)", files["GITHUB_OUTPUT"].read_text()))
        context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in own.items()}
        outputs = own if step.get("id") == "run" else outputs
    return code, printed, outputs


def _run(step, folder, env, context):
    return subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", _fill(step["run"], context)],
        cwd=folder / _fill(step.get("working-directory", "."), context),
        env=env | {name: _fill(value, context) for name, value in step["env"].items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )


def _fill(text, context):
    def shown(match):
        value = _value(match[1], context)
        return str(value).lower() if isinstance(value, bool) else value

    return re.sub(r"\$\{\{ (.*?) \}\}", shown, text)


def _value(expression, context):
    for operator, apply in _OPERATORS.items():
        left, found, right = expression.partition(f" {operator} ")
        if found:
            return apply(_value(left, context), _value(right, context))
    if expression.startswith("'"):
        return expression.strip("'")
    return expression == "always()" or context.get(expression, "")


_OPERATORS = {
    "||": lambda left, right: left or right,
    "&&": lambda left, right: left and right,
    "==": lambda left, right: left == right,
    "!=": lambda left, right: left != right,
}
