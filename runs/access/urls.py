from django.urls import include, path

from runs.access.pages import audit, project, tokens

_settings = [
    path("", project.general, name="project-settings"),
    path("delete/", project.delete, name="project-delete"),
    path("tokens/", tokens.tokens, name="project-tokens"),
    path("tokens/<int:key>/rotate/", tokens.rotate, name="token-rotate"),
    path("tokens/<int:key>/revoke/", tokens.revoke, name="token-revoke"),
    path("audit/", audit.of_project, name="project-audit"),
]

urlpatterns = [
    path("new-project/", project.new, name="project-new"),
    path("audit/", audit.of_site, name="site-audit"),
    path("projects/<str:slug>/settings/", include(_settings)),
]
