from django.urls import include, path

from metrics.alerts import pages

_settings = [
    path("", pages.overview, name="project-alerts"),
    path("rules/<slug:name>/", pages.edit_rule, name="rule-edit"),
    path("rules/<slug:name>/switch/", pages.switch_rule, name="rule-switch"),
    path("channels/new/<slug:name>/", pages.add_channel, name="channel-add"),
    path("channels/<int:key>/test/", pages.try_channel, name="channel-test"),
    path("channels/<int:key>/remove/", pages.remove_channel, name="channel-remove"),
]

urlpatterns = [path("projects/<str:slug>/settings/alerts/", include(_settings))]
