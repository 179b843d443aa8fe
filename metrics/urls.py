from django.urls import include, path

from metrics.dashboards import views
from metrics.dashboards.views import filter_menu
from metrics.policy import views as policy

urlpatterns = [
    path("", views.overview, name="overview"),
    path("projects/<str:slug>/", views.project, name="project"),
    path("projects/<str:slug>/compare/", views.compare, name="compare"),
    path("projects/<str:slug>/weekly/", views.weekly, name="weekly"),
    path("projects/<str:slug>/weekly.md", views.weekly_as_markdown, name="weekly-markdown"),
    path("projects/<str:slug>/filter-menu/", filter_menu, name="filter-menu"),
    path("projects/<str:slug>/settings/policy/", policy.settings, name="project-policy"),
    path("projects/<str:slug>/settings/policy/act/", policy.act, name="policy-act"),
    path("", include("metrics.triage.urls")),
]
