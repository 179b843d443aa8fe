from django.urls import path

from runs.prices import views

urlpatterns = [
    path("projects/<str:slug>/settings/prices/", views.prices, name="project-prices"),
    path(
        "projects/<str:slug>/settings/prices/<int:key>/remove/", views.remove, name="price-remove"
    ),
]
