from django.urls import path

from nexusweb.retention.page import retention

urlpatterns = [path("projects/<str:slug>/settings/retention/", retention, name="project-retention")]
