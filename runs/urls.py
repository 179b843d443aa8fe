from django.urls import path

from runs.pages import classes, views

urlpatterns = [
    path("projects/<str:slug>/runs/<int:key>/", views.run_page, name="run"),
    path("projects/<str:slug>/runs/<int:key>/class/", classes.correct, name="run-correct"),
    path("projects/<str:slug>/settings/reclassify/", classes.reclassify, name="project-reclassify"),
    path("projects/<str:slug>/runs/<int:key>/delete/", views.delete, name="run-delete"),
    path("projects/<str:slug>/logs/<int:key>/", views.download_log, name="log"),
]
