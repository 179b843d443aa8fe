from django.urls import include, path

from nexusweb.api.site import api
from nexusweb.health import healthz

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("accounts/", include("nexusweb.accounts.urls")),
    path("api/v1/", api.urls),
    path("", include("runs.urls")),
    path("", include("metrics.urls")),
]
