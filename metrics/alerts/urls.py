from django.urls import path

from runs.access.pages.project import general

urlpatterns = [path("projects/<str:slug>/settings/alerts/", general, name="project-alerts")]
