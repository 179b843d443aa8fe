import shlex
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any, get_args

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from metrics.policy import services
from metrics.policy.forms import LimitsForm, PolicyForm
from metrics.policy.selectors import Pause, PauseKind, Policies
from runs.access.audit import COMMAND_LINE
from runs.access.models import Project
from runs.facts import UNSTATED, dimension_value

_BY_CLASS = LimitsForm.base_fields


class Command(BaseCommand):
    help = "Show or change what a project asks of its runners. An amount of 0 turns a setting off."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("project", help="the project's slug")
        add("--task", metavar="NAME", help="limit, pause or resume only this task")
        add("--clear-limits", action="store_true", help="first remove the settings by class")
        for name, metavar, help in (
            ("class_limits", "CLASS=N", "the most retries of a class; repeatable"),
            ("class_delays", "CLASS=SECONDS", "the first wait after a class; repeatable"),
            ("base_delay", "SECONDS", "the first wait"),
            ("pause_after", "N", "pause a task once N runs have failed in the same way"),
            ("daily_budget_usd", "USD", "then pause until midnight"),
        ):
            action = "append" if name in _BY_CLASS else "store"
            add(services.FLAGS[name], dest=name, action=action, metavar=metavar, help=help)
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
        row = Policies(project, timezone.now()).row(task)
        for name in _BY_CLASS:
            if options["clear_limits"]:
                settings.setdefault(name, {})
            elif name in settings:
                settings[name] = getattr(row, name) | settings[name]
        try:
            if settings:
                services.change(project, task, settings, actor=COMMAND_LINE)
            if options["pause"]:
                services.pause(project, task, actor=COMMAND_LINE)
        except services.NoSuchTask as error:
            raise CommandError(f"There is no task {task!r}. Did you mean {str(error)!r}?") from None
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
    given = {name: options[name] for name in services.FLAGS if options[name] is not None}
    form = PolicyForm(given | {name: " ".join(given.get(name, ())) for name in _BY_CLASS})
    for name, flag in services.FLAGS.items():
        if name in form.errors:
            raise CommandError(f"{flag}: {form.errors[name][0]}")
    return {name: form.cleaned_data[name] for name in given}
