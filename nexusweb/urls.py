from django.urls import include, path

from nexusweb.accounts.urls import member_patterns
from nexusweb.api.site import api
from nexusweb.retention.views import retention
from nexusweb.sample.views import load_sample

urlpatterns = [
    path("accounts/", include("nexusweb.accounts.urls")),
    path("", include("runs.access.urls")),
    path("projects/<str:slug>/settings/", include(member_patterns)),
    path("sample/", load_sample, name="load-sample"),
    path("api/v1/", api.urls),
    path("", include("nexusweb.otlp.urls")),
    path("", include("nexusweb.monitoring.urls")),
    path("projects/<str:slug>/settings/retention/", retention, name="project-retention"),
    path("", include("runs.urls")),
    path("", include("runs.prices.urls")),
    path("", include("metrics.urls")),
    path("", include("metrics.alerts.urls")),
]

handler400 = "nexusweb.error_pages.bad_request"
handler403 = "nexusweb.error_pages.forbidden"
handler404 = "nexusweb.error_pages.not_found"
handler500 = "nexusweb.error_pages.server_error"
