from django.urls import include, path

from metrics.dashboards import views
from metrics.dashboards.views import filter_menu

urlpatterns = [
    path("", views.overview, name="overview"),
    path("projects/<str:slug>/", views.project, name="project"),
    path("projects/<str:slug>/compare/", views.compare, name="compare"),
    path("projects/<str:slug>/weekly/", views.weekly, name="weekly"),
    path("projects/<str:slug>/weekly.md", views.weekly_as_markdown, name="weekly-markdown"),
    path("projects/<str:slug>/filter-menu/", filter_menu, name="filter-menu"),
    path("", include("metrics.triage.urls")),
]
