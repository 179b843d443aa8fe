from django.urls import include, path

from nexusweb.api.site import api

urlpatterns = [
    path("api/v1/", api.urls),
    path("", include("runs.urls")),
    path("", include("metrics.urls")),
]
