from django.urls import path
from django.views.generic import View

from metrics.triage import run_list

_RUNS = "projects/<str:slug>/runs/"

urlpatterns = [
    path(_RUNS, run_list.run_list, name="runs"),
    path(f"{_RUNS}export.csv", run_list.export, {"suffix": "csv"}, name="runs-csv"),
    path(f"{_RUNS}export.jsonl", run_list.export, {"suffix": "jsonl"}, name="runs-jsonl"),
    path(f"{_RUNS}delete/", run_list.delete, name="runs-delete"),
    path("projects/<str:slug>/failures/", View.as_view(), name="failures"),
    path("projects/<str:slug>/failures/<slug:key>/", View.as_view(), name="failure"),
    path("projects/<str:slug>/retries/", View.as_view(), name="retries"),
]
