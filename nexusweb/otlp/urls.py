from django.urls import path

from nexusweb.otlp.views import export_traces

urlpatterns = [path("v1/traces", export_traces, name="otlp-traces")]
