from django.urls import path
from django.views.generic import View

urlpatterns = [
    path("projects/<str:slug>/runs/", View.as_view(), name="runs"),
    path("projects/<str:slug>/failures/", View.as_view(), name="failures"),
    path("projects/<str:slug>/failures/<slug:key>/", View.as_view(), name="failure"),
    path("projects/<str:slug>/retries/", View.as_view(), name="retries"),
]
