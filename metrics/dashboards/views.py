"""The pages."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from runs.access.models import Role
from runs.access.permissions import SignedInRequest, project_view, signed_in
from runs.browsing import selecting
from runs.selection import Selection


@signed_in
def overview(request: SignedInRequest) -> HttpResponse:
    return render(request, "base.html")


@project_view(Role.VIEWER)
@selecting()
def project(request: HttpRequest, selection: Selection) -> HttpResponse:
    return render(request, "base.html")


compare = weekly = project
