"""All that programs may rely on, as one line for each promise.

`python -m tests.contract.promises` adds new lines to the files in `surface/`, and removes none.
"""

import enum
import inspect
import json
import os
from importlib import import_module
from pathlib import Path

import django
from django.core.management import get_commands, load_command_class
from django.urls import get_resolver
from typer.main import get_command

import nexuscore
from tests.support.routes import routes

FOLDER = Path(__file__).with_name("surface")
# The modules that the docs import from, and where their own names are defined.
_DOCUMENTED = {
    "nexuscore": "nexuscore",
    "nexuscore.agents.base_agent": "nexuscore.agents",
    "nexuscore.core.errors": "nexuscore.core",
    "nexuscore.core.retry_utils": "nexuscore.core.retry",
    "nexuscore.integration.github_pr_comment": "nexuscore.integration",
}
_LIMITS = ("format", "minimum", "maximum", "minLength", "maxLength", "maxItems", "maxProperties")


def api_promises():
    from nexusweb.api.site import api

    document = json.loads(json.dumps(api.get_openapi_schema()))

    def of_schema(name, schema, *, is_sent):
        if "$ref" in schema:
            name_there = schema["$ref"].rpartition("/")[2]
            yield f"{name} is {name_there}"
            name, schema = name_there, document["components"]["schemas"][name_there]
        for alternative in schema.get("anyOf", ()):
            yield from of_schema(name, alternative, is_sent=is_sent)
        types = schema.get("type", [])
        for kind in schema.get("enum") or ([types] if isinstance(types, str) else types):
            yield f"{name} may be {kind}"
        yield from (f"{name} has {limit} {schema[limit]}" for limit in _LIMITS if limit in schema)
        if not is_sent:
            yield from (f"{name} always has {field}" for field in schema.get("required", ()))
        elif "properties" in schema:
            yield f"{name} needs only {sorted(schema.get('required', ()))}"
        parts = {**schema.get("properties", {}), "[]": schema.get("items")}
        for field, part in (parts | {"*": schema.get("additionalProperties")}).items():
            if isinstance(part, dict):
                yield from of_schema(f"{name}.{field}", part, is_sent=is_sent)

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            name, parameters = f"{method.upper()} {path}", operation.get("parameters", ())
            yield f"{name} is called {operation['operationId']}"
            yield f"{name} needs only {sorted(p['name'] for p in parameters if p.get('required'))}"
            yield from (f"{name} takes {each['name']} in its {each['in']}" for each in parameters)
            bodies = {"takes": operation.get("requestBody", {})} | operation["responses"]
            for status, body in bodies.items():
                for media, content in body.get("content", {}).items():
                    where = f"{name} {status} {media}"
                    yield from of_schema(where, content["schema"], is_sent=status == "takes")


def route_promises():
    return (route for route, _ in routes(get_resolver().url_patterns))


def python_promises():
    for name in nexuscore.__all__:
        thing = getattr(nexuscore, name)
        yield from (f"{name} is in {m}" for m in _DOCUMENTED if _offers(m, name))
        if inspect.isclass(thing):
            yield from _of_class(name, thing)
        if not (inspect.isclass(thing) and issubclass(thing, enum.Enum)):
            yield from _of_signature(name, thing)


def _offers(module, name):
    """A name that a module only imports for its own use is no promise."""
    thing, home = getattr(import_module(module), name, None), _DOCUMENTED[module]
    return thing is not None and thing.__module__.startswith(home)


def _of_class(name, cls):
    for base in cls.__mro__[1:-1]:
        if base.__name__ in nexuscore.__all__ or base.__module__ == "builtins":
            yield f"{name} derives from {base.__name__}"
    ours = [base for base in cls.__mro__ if base.__module__.startswith("nexuscore")]
    for member in {m for base in ours for m in (*vars(base), *inspect.get_annotations(base))}:
        if not member.startswith("_"):
            yield f"{name} has {member}"
            if inspect.isfunction(method := getattr(cls, member, None)):
                yield from _of_signature(f"{name}.{member}", method)


def _of_signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name}() needs only {[p.name for p in named if p.default is p.empty]}"
    for position, each in enumerate(parameters):
        place = f" at {position}" if each.kind < each.KEYWORD_ONLY else ""
        is_plain = isinstance(each.default, str | int | float | None)
        default = f", by default {each.default!r}" if is_plain else ""
        yield f"{name}() takes {each.name} as {each.kind.description}{place}{default}"


def command_promises():
    from nexuscore.cli.main import app

    for name, command in get_command(app()).commands.items():
        yield f"nexus {name} needs only {[p.opts[0] for p in command.params if p.required]}"
        for parameter in command.params:
            value = "" if getattr(parameter, "is_flag", False) else " VALUE"
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"nexus {name} takes {flag}{value}"
            if parameter.envvar:
                yield f"nexus {name} reads {parameter.envvar}"
    for name, application in get_commands().items():
        if application.partition(".")[0] in ("nexusweb", "metrics", "runs"):
            actions = load_command_class(application, name).create_parser("", name)._actions
            yield f"nexusweb {name} needs only {[a.dest for a in actions if a.required]}"
            for action in actions:
                for flag in action.option_strings or [action.dest]:
                    yield f"nexusweb {name} takes {flag}{'' if action.nargs == 0 else ' VALUE'}"


SURFACES = {
    "api": api_promises,
    "routes": route_promises,
    "python": python_promises,
    "commands": command_promises,
}


def recorded(surface):
    return set((FOLDER / f"{surface}.txt").read_text().splitlines())


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for surface, promises in SURFACES.items():
        lines = sorted(recorded(surface) | set(promises()))
        (FOLDER / f"{surface}.txt").write_text("".join(f"{line}\n" for line in lines))
