from django.urls import path

from nexusweb.retention.views import retention

urlpatterns = [path("projects/<str:slug>/settings/retention/", retention, name="project-retention")]
