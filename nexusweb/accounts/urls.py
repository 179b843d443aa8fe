from django.conf import settings
from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path
from django.views.i18n import set_language

from nexusweb.accounts import first_admin, invitations, members, passwords, people
from runs.access.permissions import public, signed_in

urlpatterns: list[URLPattern | URLResolver] = [
    path("login/", public(passwords.SignInView.as_view()), name="login"),
    path("logout/", public(LogoutView.as_view()), name="logout"),
    path("language/", public(set_language), name="set_language"),
    path("setup/<str:key>/", first_admin.setup, name="setup"),
    path("invitation/<str:key>/", invitations.accept, name="invitation"),
    path("password/", signed_in(passwords.ChangeView.as_view()), name="password-change"),
    path("email/", people.change_email, name="email-change"),
    path("reset/", public(passwords.ResetView.as_view()), name="password-reset"),
    path(
        "reset/<uidb64>/<token>/",
        public(passwords.ResetConfirmView.as_view()),
        name="password-reset-confirm",
    ),
    path("people/", people.listing, name="people"),
    path("people/<int:key>/", people.change, name="person-change"),
    path("people/<int:key>/reset-link/", people.reset_link, name="person-reset-link"),
]
if settings.OPENID_PROVIDER:
    urlpatterns.append(path("oidc/", include("nexusweb.accounts.openid")))

# Under a project's settings.
member_patterns = [
    path("members/", members.listing, name="project-members"),
    path("members/<int:key>/role/", members.change_role, name="member-role"),
    path("members/<int:key>/remove/", members.remove, name="member-remove"),
    path("invitations/<int:key>/withdraw/", members.withdraw, name="invitation-withdraw"),
]
