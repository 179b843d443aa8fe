"""Every example in the manual is run as printed or, where it cannot be, given to its parser."""

import asyncio
import json
import re
import shlex
import shutil
import sys
import tomllib
from datetime import UTC, datetime
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import mcp
import pytest
import yaml
from cronsim import CronSim
from django.core.management import load_command_class
from packaging.requirements import Requirement

from metrics.alerts.channels import KINDS
from metrics.alerts.channels.kind import OutgoingMessage
from metrics.alerts.messages import Message
from metrics.alerts.models import Channel
from nexuscore import render_summary_card
from tests.real_agents import recordings
from tests.support import manual
from tests.support.action import use_action
from tests.support.forge import GitHub, GitLab
from tests.support.healing import CALC, edit, git, needs_bubblewrap, write
from tests.support.manual import ROOT
from tests.support.provider import Provider, answer, bad_key, overloaded, throttle
from tests.support.site import Site

CHECKED = set()


def checks(page, **words):
    """Give a test the text of examples, each named by words in it or by words and a language."""
    page = page if page.endswith(".md") else f"docs/{page}.md"
    found = [manual.example(page, *([w] if isinstance(w, str) else w)) for w in words.values()]
    CHECKED.update(found)
    texts = pytest.param(*(example.text for example in found), id=page)
    return pytest.mark.parametrize(tuple(words), [texts])


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"Needs `{program}` on PATH")


@pytest.mark.parametrize("page", manual.PAGES)
def test_no_example_is_left_unchecked(page):
    assert [example for example in manual.examples(page) if example not in CHECKED] == []


# The README


@checks("README.md", commands="make run")
def test_the_two_commands_serve_and_test(reader, commands):
    planned = reader.sh(commands.replace("make ", "make --dry-run "), cwd=ROOT)
    address = re.search(r"http://(\S+)", commands)[1]
    assert f"nexusweb serve --bind {address}\n" in planned
    assert "pytest" in planned.splitlines()[-1]


@pytest.fixture
def set_up(reader):
    """Follow the README's first step, and return the little that a new shell or cron would have."""

    def set_up(lines):
        recordings.restore_files(recordings.load("claude-text"), reader.home)
        (programs := reader.home / "nexus/.venv/bin").mkdir(parents=True)
        (reader.home / "bin/nexus").rename(programs / "nexus")
        env = {"HOME": str(reader.home), "PATH": "/usr/bin:/bin"}
        lines = lines.replace("http://127.0.0.1:8000", reader.site.url)
        lines = lines.replace("YOUR_TOKEN", reader.token)
        reader.sh(f"PATH=~/bin:$PATH\n{lines}", cwd=reader.home / "nexus", env=env)
        return env

    return set_up


@checks("README.md", first="YOUR_TOKEN", wrap=("nightly.sh", "sh"), sync=("sync", "sh"))
def test_the_readme_leads_to_a_merged_change(reader, set_up, first, wrap, sync):
    env = set_up(first)
    assert reader.run()["imported"]

    reader.sh(f". ~/.nexus-env\n{wrap}", cwd=reader.home, env=env)
    run = reader.run(task="nightly")
    assert (run["outcome"], run["change"]["state"]) == ("succeeded", "open")

    reader.merge_nightly()
    reader.sh(f". ~/.nexus-env\n{sync}", env=env)
    changes = reader.get("metrics/summary")["changes"]
    assert (changes["merged"], changes["merge_rate"]) == (1, 1)
    assert changes["cost_per_merged_usd"] == pytest.approx(run["cost_usd"], abs=0.01)


@checks("README.md", first="YOUR_TOKEN", crontab="0 3 * * *")
def test_the_crontab_works_in_crons_environment(reader, set_up, first, crontab):
    env = set_up(first)
    for line, state in zip(crontab.splitlines(), ("open", "merged"), strict=True):
        *schedule, command = line.split(maxsplit=5)
        CronSim(" ".join(schedule), datetime.now(UTC))
        assert "%" not in command  # To cron, it is a newline.
        if state == "merged":
            reader.merge_nightly()
        reader.sh(command, cwd=reader.home, env=env)
        assert reader.run(task="nightly")["change"]["state"] == state


def assert_verified(run):
    assert (run["agent"], run["verified"], run["change"]["paths"]) == ("claude", True, ["calc.py"])


@checks("README.md", command="--verify")
def test_a_checked_run(reader, command):
    reader.sh(command)
    assert_verified(reader.run())


# Wrapping and agents


@checks("wrapping", command="--max-cost", flush="nexus flush")
def test_a_report_that_could_not_be_sent_goes_with_flush(reader, command, flush):
    with Provider(overloaded()) as proxy:
        away = {"HTTP_PROXY": proxy.url, "NEXUS_REPORT_TIMEOUT_SEC": "0.2"}
        reader.sh(command, env=reader.env | away | {"NEXUS_POLICY_TIMEOUT_SEC": "0.2"})
    assert reader.get("runs")["items"] == []
    reader.sh(flush)
    assert_verified(reader.run(task="fix-tests"))


@checks("agents", commands="--show")
def test_importing_history(reader, commands):
    recordings.restore_files(recordings.load("codex-text"), reader.home)
    shown = reader.sh(commands)
    assert reader.run(agent="codex")["run_id"] in shown


@checks("agents", settings="SessionEnd")
def test_the_hook_reports_a_live_run(reader, settings):
    recordings.restore_files(recordings.load("claude-text"), reader.home)
    [transcript] = reader.home.glob(".claude/projects/*/*.jsonl")
    [hook] = json.loads(settings)["hooks"]["SessionEnd"][0]["hooks"]
    reader.sh(hook["command"], input=json.dumps({"transcript_path": str(transcript)}))
    reader.sh("nexus flush")  # The hook waits only briefly for a busy server.
    assert reader.run()["imported"] is False


# CI


@pytest.fixture
def github():
    with GitHub() as forge:
        yield forge


def run_nexus_step(reader, steps, github):
    """Run the step that uses Nexus, in a job that has installed it before."""
    (installed := reader.shop / "temp/nexus/bin").mkdir(parents=True)
    (installed / "nexus").symlink_to(reader.home / "bin/nexus")
    (installed.parent / "venv").symlink_to(Path(sys.prefix))
    write(reader.shop, {".git/info/exclude": "temp\nGITHUB_*\n"})
    env = reader.env | github.env
    context = {
        "vars.NEXUS_URL": env.pop("NEXUS_URL"),
        "secrets.NEXUS_TOKEN": env.pop("NEXUS_TOKEN"),
        "secrets.ANTHROPIC_API_KEY": "unused",
        "github.event.pull_request.title": "$(a title)",
    }

    def filled(values):
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
        return {k: re.sub(r"\$\{\{ (\S+) }}", lambda m: context[m[1]], v) for k, v in texts.items()}

    [step] = [step for step in steps if step["uses"] == "OWNER/nexus@COMMIT"]
    inputs = filled(step["with"]) | {"github-token": env.pop("GITHUB_TOKEN")}
    code, printed, _ = use_action(reader.shop, env | filled(step.get("env", {})), inputs)
    assert code == 0, printed


@checks("ci", workflow="on: pull_request")
def test_the_workflow_runs_the_agent_and_comments(reader, github, workflow):
    run_nexus_step(reader, yaml.safe_load(workflow)["jobs"]["review"]["steps"], github)
    assert reader.run(task="review")["run_id"] in github.bodies[0]
    assert (reader.home / "claude.arguments").read_text() == "-p\nReview $(a title)\n"


@checks("ci", steps="report: true")
def test_the_step_that_only_reports(reader, github, steps):
    events = [json.loads(line) for line in recordings.load("claude-stream")["stdout"]]
    write(reader.shop, {"temp/claude-execution-output.json": json.dumps(events)})
    run_nexus_step(reader, yaml.safe_load(steps), github)
    assert reader.run(agent="claude")["outcome"] == "succeeded"


@checks("changes", workflow="sync: true")
def test_the_workflow_that_syncs(reader, github, workflow):
    reader.sh(f"nexus run --repo {github.env['GITHUB_REPOSITORY']} -- ./nightly.sh")
    reader.merge_nightly()
    run_nexus_step(reader, yaml.safe_load(workflow)["jobs"]["sync"]["steps"], github)
    assert reader.run()["change"]["state"] == "merged"


@needs("actionlint")
def test_actionlint_accepts_every_workflow(reader):
    examples = [example for page in manual.PAGES for example in manual.examples(page)]
    workflows = [example.text for example in examples if "OWNER/nexus@COMMIT" in example.text]
    assert workflows
    for number, text in enumerate(workflows):
        if isinstance(steps := yaml.safe_load(text), list):
            job = {"runs-on": "ubuntu-latest", "steps": steps}
            text = json.dumps({"on": "push", "jobs": {"job": job}})
        local = text.replace("OWNER/nexus@COMMIT", "./")
        write(reader.shop, {f".github/workflows/{number}.yml": local})
    shutil.copy(ROOT / "action.yml", reader.shop)
    assert reader.sh("actionlint") == ""


def programs_installed_by(arguments):
    """The commands of the package that pip is asked for. `.ci/installed` really installs both."""
    action, source = arguments
    url = urlsplit(Requirement(f"package @ {source}").url)
    assert (action, url.scheme, url.path) == ("install", "git+file", str(ROOT))
    [folder] = parse_qs(url.fragment).get("subdirectory", ["."])
    return set(tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]["scripts"])


@checks("ci", pipeline="CI_PIPELINE_SOURCE")
def test_the_gitlab_job(reader, pipeline):
    job = yaml.safe_load(pipeline)["review"]
    with GitLab() as gitlab:
        env = reader.env | gitlab.env | {"NEXUS_SOURCE": f"file://{ROOT}"}
        reader.sh("\n".join([*job["script"], *job["after_script"]]), env=env)
    assert reader.run(task="review")["run_id"] in gitlab.bodies[0]
    assert programs_installed_by((reader.home / "pip.arguments").read_text().split()) == {"nexus"}


@checks("ci", script="gh pr create")
def test_from_a_branch_to_a_pull_request(reader, script):
    reader.sh(script)
    assert_verified(run := reader.run())
    assert (
        git(reader.home / "origin", "show", "--format=", "--name-only", run["branch"]) == "calc.py"
    )
    assert (reader.home / "gh.arguments").read_text() == "pr create --fill\n"


@checks("ci", scheduled="--schedule", gate="--min-success-rate")
def test_a_schedule_and_a_gate(reader, scheduled, gate):
    reader.sh(scheduled)
    [task] = reader.get("tasks")["items"]
    assert task["expected_at"].endswith("T18:00:00Z")
    assert "100.0%" in reader.sh(gate)

    reader.post(run_id="failed", task="nightly", status="failed")
    assert reader.sh(f"{gate.strip()} || echo exit $?").endswith("exit 1\n")


@checks("ci", card="Self-Healing Summary")
def test_the_card(card):
    run = {"run_id": "review-1042", "status": "succeeded", "repo": "acme/shop", "model": "gpt-4.1"}
    run |= {"duration_s": 23.4, "retry_count": 2, "files_changed": 3, "cost_usd": 0.0123}
    run |= {"last_error_class": "rate_limit"}
    assert render_summary_card(run, project="shop", success_rate=0.85) == card.strip()


# Failures, secrets and alerts


def assert_prints(reader, session):
    command, printed = session.removeprefix("$ ").split("\n", 1)
    assert reader.sh(command) == printed


@checks("failures", session="nexus explain")
def test_explaining_a_log(reader, session):
    assert_prints(reader, session)


@checks("security", session="nexus redact")
def test_redacting_text(reader, session):
    assert_prints(reader, session)


@checks("failures", rules="[[rule]]")
def test_a_rule_of_ones_own(reader, rules):
    write(reader.shop, {"nexus-rules.toml": rules})
    found = json.loads(reader.sh("nexus explain --json", input="Error: pool blue is drained"))
    assert (found["class"], found["rule"]) == ("quota", "gateway.pool-drained")


@checks("failures", command="--redact-output")
def test_keeping_the_whole_output(reader, command):
    write(reader.home, {"claude.stdout": f"The token is {reader.token}\n"})
    reader.sh(command)
    assert "The token is [REDACTED:" in (reader.shop / "nightly.log").read_text()


@checks("alerts", body="alert.fired")
def test_the_webhooks_body(settings, body):
    event = json.loads(body)
    data = event["data"]
    fields = {"kind": event["type"], "at": event["timestamp"], "lines": [data["text"]], "path": ""}
    outgoing = OutgoingMessage(message=Message(**fields, **data), uid="1", url=data["url"])
    settings.ALERT_NETWORKS = [ip_network("127.0.0.1")]
    with Provider() as receiver:
        webhook = KINDS["webhook"]
        channel = Channel(destination=receiver.url, signing_secret=webhook.new_signing_secret())
        webhook.send(channel, outgoing)
    assert receiver.requests[0].body == event


@checks("alerts", command="/metrics")
def test_the_gauges_are_those_in_the_table(reader, command):
    reader.post(run_id="1", status="succeeded", cost_usd=1, change={"state": "merged"})
    served = set(re.findall(r"^# TYPE (\w+)", reader.sh(command), re.MULTILINE))
    assert served == set(re.findall(r"`(nexus_\w+)`", (ROOT / "docs/alerts.md").read_text()))


# Pipelines and Python


@checks("pipelines", file="[[stage]]", command="nexus pipeline")
def test_a_pipeline(reader, file, command):
    write(reader.shop, {"review.toml": file})
    assert reader.sh(command).endswith("[42]\n")
    actions = [attempt["action"] for attempt in reader.run(task="review")["attempts"]]
    assert actions == [None, "retry", "retry", "failover", None]


@pytest.fixture
def provider(reader):
    with Provider() as provider:
        reader.env |= {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": provider.openai_url}
        reader.env |= {"ANTHROPIC_API_KEY": "test", "ANTHROPIC_BASE_URL": provider.url}
        yield provider


@needs_bubblewrap
@checks("pipelines", command="nexus heal")
def test_healing_from_the_command_line(reader, provider, command):
    provider.script(answer(json.dumps(edit())))
    patch = reader.sh(command).strip()
    assert (reader.run()["status"], (reader.shop / "calc.py").read_text()) == ("fixed", CALC)
    git(reader.shop, "apply", patch)


@needs_bubblewrap
@checks("pipelines", program="import heal")
def test_healing_in_python(reader, provider, program):
    provider.script(answer(json.dumps(edit())))
    assert re.fullmatch(r"fixed \S+/fix.patch 0\n", reader.python(program))


@needs_bubblewrap
@checks("pipelines", program="run_in_sandbox")
def test_the_sandbox(reader, program):
    printed = reader.python(program)
    assert printed.startswith("1 SandboxExceptionType.EXECUTION_ERROR")
    assert "1 failed, 1 passed" in printed


@checks("python", program="record_run")
def test_retrying_and_recording(reader, provider, program):
    provider.script(throttle(), answer(output_tokens=7))
    url, run = reader.python(program).strip(), reader.run(task="summarise")
    assert (run["url"], run["retry_count"], run["output_tokens"]) == (url, 1, 7)
    assert run["verified"]


@checks("python", program="BaseAgent")
def test_an_agent_fails_over(reader, provider, program):
    provider.script(bad_key(), answer('{"approved": true}'))
    assert json.loads(reader.python(program)) == {"approved": True}
    assert [request.is_anthropic for request in provider.requests] == [False, True]


@checks("python", program="diagnose(")
def test_diagnosing_redacting_and_summarising(reader, program):
    diagnosis, redacted, *card = reader.python(program).splitlines()
    assert f"# {diagnosis}\n" in program
    assert redacted == "say [REDACTED:known_secret]"
    assert card[-1].endswith("85.0%")


# Sending and reading data


@checks("api", commands="curl")
def test_reporting_with_curl(reader, commands):
    assert '"first_try_rate": 0' in reader.sh(commands)
    run = reader.run()
    assert (run["retry_count"], run["last_error_class"]) == (1, "rate_limit")


@checks("api", variables="OTEL_EXPORTER")
def test_a_real_exporter_reports_with_these_variables(reader, variables):
    program = """if True:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export

        provider = TracerProvider()
        provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
        call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}
        provider.get_tracer("test").start_span("review", attributes=call).end()
    """
    reader.sh(variables + shlex.join([sys.executable, "-c", program]))
    assert reader.run(task="review")["model"] == "gpt-4.1"


@checks("api", table="Run ID;", commands="--dry-run")
def test_importing_a_table(reader, table, commands):
    write(reader.shop, {"runs.csv": table})
    reader.sh(commands)
    run = reader.run()
    assert (run["cost_usd"], run["retry_count"], run["labels"]) == (0.0123, 1, {"prompt": "v7"})


@checks("api", command="claude mcp add")
def test_the_mcp_server_starts_as_it_was_added(reader, command):
    reader.post(run_id="last-night", status="failed")
    reader.sh(command)
    words = (reader.home / "claude.arguments").read_text().splitlines()
    variables = [words[place + 1] for place, word in enumerate(words) if word == "--env"]
    program, *arguments = words[words.index("--") + 1 :]
    env = {name: reader.env[name] for name in ("HOME", "PATH")} | dict(
        variable.split("=", 1) for variable in variables
    )

    async def ask():
        server = mcp.StdioServerParameters(command=program, args=arguments, env=env)
        async with mcp.Client(mcp.stdio_client(server, sys.__stderr__)) as client:
            return (await client.list_tools()).tools, await client.call_tool("runs", {})

    tools, runs = asyncio.run(ask())
    assert "last-night" in runs.content[0].text
    section = (ROOT / "docs/api.md").read_text().partition("Its tools are")[2].partition(".")[0]
    assert {tool.name for tool in tools} == set(re.findall(r"`(\w+)`", section))


# Operating


@checks("operating", server="venv", runner="subdirectory")
def test_the_installs_name_real_packages_and_options(server, runner):
    lines = (server + runner).replace("git+URL", f"git+file://{ROOT}").splitlines()
    venv, install, serve, install_runner = map(shlex.split, lines)
    assert (install[0], *serve[:2]) == (f"{venv[-1]}/bin/pip", f"{venv[-1]}/bin/nexusweb", "serve")
    assert "nexusweb" in programs_installed_by(install[1:])
    assert programs_installed_by(install_runner[1:]) == {"nexus"}
    load_command_class("nexusweb", "serve").create_parser("nexusweb", "serve").parse_args(serve[2:])


@needs("docker-compose")
@checks("operating", commands="docker compose")
def test_compose_accepts_the_file_and_its_password(reader, commands):
    shutil.copytree(ROOT / "docker", reader.shop / "docker", ignore=shutil.ignore_patterns(".env"))
    reader.install("docker", 'shift; docker-compose "$@" --help; docker-compose "$1" "$2" config')
    assert re.search("POSTGRES_PASSWORD: .?[0-9a-f]{32}", reader.sh(commands))


@checks("alerts", policy="nexusweb policy")
@checks("security", create="createtoken", scrub="nexusweb scrub")
@checks("operating", backup="nexusweb backup")
def test_an_operators_commands(reader, policy, create, scrub, backup):
    """On a server of its own, since a scrub and a restore reach every project."""
    with Site(reader.home / "site") as site:
        reader.become_operator(site)
        searcher, runner = reader.sh(create).strip(), site.token("shop")
        assert set(site.get("/api/v1/project", searcher).json()["scopes"]) == {"read", "logs"}

        reader.sh(policy)
        assert site.get("/api/v1/policy", runner).json()["class_limits"] == {"invalid_output": 0}

        site.post(
            "/api/v1/runs", runner, {"run_id": "1", "status": "failed", "task": "open-sesame"}
        )
        write(reader.shop, {"leaked.txt": "open-sesame\n"})
        reader.sh(scrub)
        assert site.get("/api/v1/runs/1", searcher).json()["task"].startswith("[REDACTED")

        save, restore = backup.splitlines()
        reader.sh(save)
        site.sql("DELETE FROM policy_policy")
        site.kill()
        reader.sh(restore)
        assert "invalid_output" in reader.sh("nexusweb policy shop")
