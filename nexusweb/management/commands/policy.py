import shlex
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any, get_args

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from metrics.policy import services
from metrics.policy.forms import PolicyForm
from metrics.policy.selectors import Pause, PauseKind, Policies
from runs.access.audit import COMMAND_LINE
from runs.access.models import Project
from runs.facts import UNSTATED, dimension_value

_FLAGS = ("--class-limit", "--base-delay", "--pause-after", "--daily-budget")


class Command(BaseCommand):
    help = "Show or change what a project asks of its runners. An amount of 0 turns a setting off."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("project", help="the project's slug")
        add("--task", metavar="NAME", help="limit, pause or resume only this task")
        add(_FLAGS[0], dest="class_limits", action="append", metavar="CLASS=N", help="repeatable")
        add("--clear-limits", action="store_true", help="first remove the class limits")
        add(_FLAGS[1], metavar="SECONDS", help="the first wait")
        add(_FLAGS[2], metavar="N", help="pause a task once N runs have failed in the same way")
        add(_FLAGS[3], dest="daily_budget_usd", metavar="USD", help="then pause until midnight")
        switch = parser.add_mutually_exclusive_group()
        switch.add_argument("--pause", action="store_true", help="pause until resumed")
        switch.add_argument(
            "--resume",
            nargs="?",
            const="",
            metavar="KIND",
            help="end the project's pause, or the task's; of several: manual, budget or failures",
        )

    def handle(self, **options: Any) -> None:
        project = Project.objects.filter(slug=options["project"], is_deleted=False).first()
        if not project:
            raise CommandError(f"There is no project {options['project']!r}.")
        task = options["task"] and dimension_value(options["task"])
        settings = _settings(options)
        if task is not None and settings.keys() & {"pause_after", "daily_budget_usd"}:
            raise CommandError("--pause-after and --daily-budget are for the whole project.")
        if "class_limits" in settings or options["clear_limits"]:
            held = Policies(project, timezone.now()).row(task).class_limits
            kept = {} if options["clear_limits"] else held
            settings["class_limits"] = kept | settings.get("class_limits", {})
        if settings:
            services.change(project, task, settings, actor=COMMAND_LINE)
        if options["pause"]:
            services.pause(project, task, actor=COMMAND_LINE)
        if options["resume"] is not None:
            _resume(project, task, options["resume"] or None)
        self._show(Policies(project, timezone.now()))

    def _show(self, policies: Policies) -> None:
        lines = [f"Policy: {services.flags_of(policies.shared) or 'none'}"]
        for task, row in policies.rows.items():
            if task is not None and (flags := services.flags_of(row)):
                lines.append(f"Task {task!r}: {flags}")
        for pause in policies.pauses():
            what = "every task" if pause.task is None else repr(pause.task)
            lines.append(f"Paused: {what}. {pause.reason}")
        if policies.is_budget_lifted:
            lines.append("The daily budget is lifted until midnight.")
        self.stdout.write("\n".join(lines))


def _resume(project: Project, task: str | None, kind: str | None) -> None:
    if kind and kind not in get_args(PauseKind):
        raise CommandError(f"--resume takes one of {', '.join(get_args(PauseKind))}.")
    with suppress(services.SeveralPauses):
        if services.resume(project, task, kind, actor=COMMAND_LINE):
            return
    if pauses := Policies(project, timezone.now()).pauses():
        choices = "".join(f"\n  {_flags_to_end(pause)}" for pause in pauses)
        raise CommandError(f"No pause was ended. Name the one to end:{choices}")


def _flags_to_end(pause: Pause) -> str:
    task = "" if pause.task is None else f"--task {shlex.quote(pause.task or UNSTATED)} "
    return f"{task}--resume {pause.kind}"


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: options[name] for name in services.SETTINGS if options[name] is not None}
    form = PolicyForm(given | {"class_limits": " ".join(given.get("class_limits", ()))})
    for name, flag in zip(services.SETTINGS, _FLAGS, strict=True):
        if name in form.errors:
            raise CommandError(f"{flag}: {form.errors[name][0]}")
    return {name: form.cleaned_data[name] for name in given}
