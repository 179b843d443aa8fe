from django.urls import path

from nexusweb.monitoring import badge, pages, prometheus

urlpatterns = [
    path("healthz", pages.healthz, name="healthz"),
    path("metrics", prometheus.scrape, name="metrics"),
    path("badges/<slug:key>.svg", badge.image, name="badge"),
    path("projects/<str:slug>/settings/monitoring/", pages.monitoring, name="project-monitoring"),
]
