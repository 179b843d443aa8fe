from django.urls import include, path

from runs.access.pages import audit, members, project, tokens

_settings = [
    path("", project.general, name="project-settings"),
    path("delete/", project.delete, name="project-delete"),
    path("tokens/", tokens.tokens, name="project-tokens"),
    path("tokens/<int:key>/rotate/", tokens.rotate, name="token-rotate"),
    path("tokens/<int:key>/revoke/", tokens.revoke, name="token-revoke"),
    path("members/", members.listing, name="project-members"),
    path("members/<int:key>/role/", members.change_role, name="member-role"),
    path("members/<int:key>/remove/", members.remove, name="member-remove"),
    path("invitations/<int:key>/withdraw/", members.withdraw, name="invitation-withdraw"),
    path("audit/", audit.of_project, name="project-audit"),
]

urlpatterns = [
    path("new-project/", project.new, name="project-new"),
    path("audit/", audit.of_site, name="site-audit"),
    path("projects/<str:slug>/settings/", include(_settings)),
]
