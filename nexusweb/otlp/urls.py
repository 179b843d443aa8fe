from django.urls import path

from nexusweb.otlp.views import export

urlpatterns = [
    path(f"v1/{signal}", export, {"signal": signal}, name=f"otlp-{signal}")
    for signal in ("traces", "logs", "metrics")
]
