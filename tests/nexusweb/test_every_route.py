"""Walks every URL of the site as every kind of caller, and holds it to the rule that it states."""

import inspect
import re
from copy import deepcopy
from dataclasses import dataclass

import pytest
from django.db import transaction
from django.http import HttpResponse
from django.test import Client
from django.urls import get_resolver, path, reverse
from django.utils import timezone

from runs.access import members
from runs.access.models import Project, Role, Scope, Token
from runs.access.permissions import Audience, public
from runs.access.tokens import create_token, digest_of
from tests.support.routes import routes
from tests.support.users import make_user, signed_in

# Only members may ever see the first, and only those who may read logs the second.
PRIVATE = "belongs-to-ours"
RAW_LOG = "only-in-the-raw-log"
ANY_TOKEN = "any token"
# django-ninja's own pages, which describe the API and hold no data.
API_DESCRIPTION = {"openapi-json", "openapi-view", "api-root"}


@dataclass
class Caller:
    name: str
    client: Client
    is_signed_in: bool = False
    is_site_admin: bool = False
    role: Role | None = None
    scopes: tuple = ()
    is_ours: bool = False

    @property
    def may_read_logs(self):
        return self.is_ours and (
            Scope.LOGS in self.scopes or bool(self.role and self.role.is_engineer)
        )

    def ask(self, method, url):
        """Make a request and undo all that it did, signing out included."""
        cookies = deepcopy(self.client.cookies)
        with transaction.atomic():
            response = self.client.generic(method, url)
            body = response.getvalue().decode(errors="replace")
            transaction.set_rollback(True)
        self.client.cookies = cookies
        return response, body


def stated_rules(pattern):
    """The rule for each method of a route, which is None where it states none."""
    view = pattern.callback
    if pattern.name in API_DESCRIPTION:
        return {"GET": Audience.PUBLIC}
    if view.__module__.startswith("ninja."):
        operations = inspect.getclosurevars(view).nonlocals["self"].operations
        return {method: token_rule(each) for each in operations for method in each.methods}
    return dict.fromkeys(["GET", "POST"], getattr(view, "access_rule", None))


def token_rule(operation):
    if len(operation.auth_callbacks) != 1:
        return None
    return operation.auth_callbacks[0].scope or ANY_TOKEN


def refusal(rule, caller):
    """What a caller whom the rule keeps out must get, or None for one whom it lets in."""
    if rule is Audience.PUBLIC:
        return None
    if rule == ANY_TOKEN or isinstance(rule, Scope):
        if not caller.scopes:
            return 401
        return None if rule == ANY_TOKEN or rule in caller.scopes else 403
    if not caller.is_signed_in:
        return "sign in"
    if isinstance(rule, Role):
        if not caller.role:
            return 404
        return None if caller.role.includes(rule) else 403
    return 403 if rule is Audience.SITE_ADMIN and not caller.is_site_admin else None


def outcome(response):
    sent_to_sign_in = response.get("Location", "").startswith(reverse("login") + "?next=")
    return "sign in" if sent_to_sign_in else response.status_code


def url_of(route, slug):
    """Our project's rows were made first, so each has the key 1."""
    return re.sub(r"<(?:\w+:)?(\w+)>", lambda part: slug if part[1] == "slug" else "1", route)


def breaches(route, method, rule, caller):
    response, body = caller.ask(method, url_of(route, "ours"))
    got, expected = outcome(response), refusal(rule, caller)
    if expected and got != expected:
        yield f"got {got}, not {expected}"
    if not expected and got in ("sign in", 401, 403, 500):
        yield f"got {got}, but is allowed"
    if PRIVATE in body and not caller.is_ours:
        yield "saw another project's data"
    if RAW_LOG in body and not caller.may_read_logs:
        yield "saw a raw log"
    if caller.name == "admin of another project" and "slug>" in route and ":key>" in route:
        response, body = caller.ask(method, url_of(route, "theirs"))
        if response.status_code not in (400, 404, 405) or PRIVATE in body:
            yield f"got {response.status_code} for our row under their own project"


def walk(patterns, callers):
    found = []
    for route, pattern in routes(patterns):
        for method, rule in stated_rules(pattern).items():
            if rule is None:
                found.append(f"{method} {route} states no rule")
                continue
            for caller in callers:
                breached = breaches(route, method, rule, caller)
                found += [f"{method} {route}: {caller.name} {what}" for what in breached]
    return found


def with_token(name, project, scopes, **changes):
    text = create_token(project, name=PRIVATE if project.slug == "ours" else name, scopes=scopes)
    Token.objects.filter(digest=digest_of(text)).update(**changes)
    client = Client(headers={"Authorization": f"Bearer {text}"})
    works = not changes
    return Caller(
        name, client, scopes=tuple(scopes) * works, is_ours=works and project.slug == "ours"
    )


def with_account(name, user, role=None):
    return Caller(name, signed_in(user), True, user.is_superuser, role, is_ours=bool(role))


@pytest.fixture
def callers():
    ours = Project.objects.create(slug="ours", name=PRIVATE)
    theirs = Project.objects.create(slug="theirs", name="Theirs")
    callers = [with_account(role, make_user(role, project=ours, role=role), role) for role in Role]
    root = make_user("root", is_superuser=True)
    outsider = make_user("outsider", project=theirs, role=Role.ADMIN)
    callers += [with_token(f"token to {scope}", ours, [scope]) for scope in Scope]
    members.invite(ours, by=root, role=Role.VIEWER)
    report_a_failed_run(ours)
    return [
        *callers,
        Caller("signed out", Client()),
        with_account("site administrator", root, Role.ADMIN),
        with_account("admin of another project", outsider),
        with_token("token of another project", theirs, Scope.values),
        with_token("revoked token", ours, Scope.values, revoked_at=timezone.now()),
        with_token("expired token", ours, Scope.values, expires_at=timezone.now()),
    ]


def report_a_failed_run(project):
    log = {"stream": "stderr", "text": f"{RAW_LOG}\n" + "working\n" * 50 + "Error: it broke\n"}
    message = f"Error: {PRIVATE}\n\n" + "working\n" * 50 + RAW_LOG
    free_text = {"details": {"note": RAW_LOG, "error_summary": RAW_LOG}, "surprise": RAW_LOG}
    steps = [
        {"type": "tool", "status": "failed", "summary": RAW_LOG, "error": {"message": RAW_LOG}},
        {"type": "model", "status": "failed", "error": {"class": "timeout", "message": RAW_LOG}},
    ]
    meant = {"status": "expected_failure", "error": {"message": RAW_LOG}}
    attempt = {"status": "failed", "error": {"class": "sandbox", "message": message}, "logs": [log]}
    attempt |= {"command": f"claude -p {RAW_LOG}", "steps": steps, **free_text}
    report = {"run_id": "1", "status": "failed", "task": PRIVATE, "attempts": [meant, attempt]}
    report |= free_text
    sender = with_token("sender", project, [Scope.INGEST]).client
    assert sender.post("/api/v1/runs", report, "application/json").status_code == 201


@pytest.mark.django_db(transaction=True, reset_sequences=True)
def test_every_route_keeps_the_rule_that_it_states(callers, monkeypatch):
    monkeypatch.setattr("nexusweb.sample.views.SAMPLE_RUNS", (1, 1, 1))
    assert walk(get_resolver().url_patterns, callers) == []


def test_the_planted_word_reaches_those_who_read_logs(api):
    report_a_failed_run(api.project)
    run = api.run("1")
    attempt = run["attempts"][1]
    places = [run["details"], attempt["details"], attempt["command"], attempt["error"]["message"]]
    assert all(RAW_LOG in str(place) for place in [*places, *attempt["steps"]])


def test_a_route_without_a_rule_fails_the_walk():
    forgotten = [path("forgotten/", lambda request: HttpResponse())]
    assert "GET /forgotten/ states no rule" in walk(forgotten, [])


@pytest.mark.django_db
def test_a_route_that_does_not_keep_its_rule_fails_the_walk(settings):
    def pretends(request):
        return HttpResponse(PRIVATE)

    pretends.access_rule = Audience.SIGNED_IN
    patterns = (
        path("pretends/", pretends),
        path("login/", public(lambda _: HttpResponse()), name="login"),
    )
    settings.ROOT_URLCONF = patterns
    found = walk(patterns, [Caller("signed out", Client())])
    assert "GET /pretends/: signed out got 200, not sign in" in found
    assert "GET /pretends/: signed out saw another project's data" in found
