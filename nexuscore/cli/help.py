"""What `--help` shows: the everyday commands first, options in sections, and an example."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

# In the order in which they are listed.
EXAMPLES = {
    "run": 'nexus run --verify "pytest -q" -- claude -p "Fix the failing tests"',
    "import": "nexus import",
    "sync": "nexus sync",
    "status": "nexus status --task nightly --min-success-rate 90%",
    "explain": "nexus explain build.log",
    "flush": "nexus flush",
    "pipeline": "nexus pipeline nightly.toml",
    "heal": "nexus heal --model gpt-4.1 --test 'pytest -q'",
    "comment": "nexus comment nightly-41 --dry-run",
    "report": "nexus report execution.json",
    "redact": "nexus redact build.log",
    "mcp": "nexus mcp",
}
_SECTIONS = {
    "Common options": "task test apply verify verify_rounds timeout max_cost max_retries schedule",
    "Checks and limits": "expect_changes expect_json stall_timeout grace",
    "Retries": "class_limit base_delay class_delay max_delay retry_timeouts retry_mode "
    "wait_for_reset ignore_policy",
}
_SECTION_OF = {name: title for title, names in _SECTIONS.items() for name in names.split()}
_REPORT, _OTHERS = "Fields of the report", "Options"
_FEWEST_FOR_SECTIONS = 12


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        listed = [name for name in EXAMPLES if name in self.commands]
        return [*listed, *(name for name in self.commands if name not in listed)]


class Command(TyperCommand):
    """Each version of Typer brackets arguments and choices in its own way, so we write them."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.get_params(ctx) if each.param_type_name == "argument")
        return ["[OPTIONS]", *map(_argument_name, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        # Imported here, since most commands start faster without it.
        from nexuscore.cli.options import ReportOptions

        if example := EXAMPLES.get(self.name or ""):
            with formatter.section("Example"):
                formatter.write(f"  {example}\n")
        parameters = self.get_params(ctx)
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in ("Arguments", *_SECTIONS, _OTHERS, _REPORT)
        }
        for each in parameters:
            if not (record := each.get_help_record(ctx)):
                continue
            if each.param_type_name == "argument":
                sections["Arguments"].append((_argument_name(each), record[1]))
                continue
            record = re.sub(r"[<\[](.*\|.*)[>\]]$", r"\1", record[0]), record[1]
            if len(parameters) < _FEWEST_FOR_SECTIONS:
                sections[_OTHERS].append(record)
            else:
                usual = _REPORT if each.name in ReportOptions.__annotations__ else _OTHERS
                sections[_SECTION_OF.get(each.name or "", usual)].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _argument_name(argument: Any) -> str:
    name: str = argument.metavar or argument.name.upper()
    name = name if argument.required else f"[{name}]"
    return f"{name}..." if argument.nargs == -1 else name
