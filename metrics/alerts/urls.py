from django.urls import include, path

from metrics.alerts import views

_settings = [
    path("", views.overview, name="project-alerts"),
    path("rules/<slug:name>/", views.edit_rule, name="rule-edit"),
    path("rules/<slug:name>/switch/", views.switch_rule, name="rule-switch"),
    path("channels/new/<slug:name>/", views.add_channel, name="channel-add"),
    path("channels/<int:key>/test/", views.try_channel, name="channel-test"),
    path("channels/<int:key>/remove/", views.remove_channel, name="channel-remove"),
]

urlpatterns = [path("projects/<str:slug>/settings/alerts/", include(_settings))]
