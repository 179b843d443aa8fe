from django.urls import URLPattern, path
from django.views.generic import View

urlpatterns: list[URLPattern] = [
    path("projects/<str:slug>/", View.as_view(), name="project"),
]
