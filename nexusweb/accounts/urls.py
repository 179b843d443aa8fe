from django.contrib.auth.views import LoginView, LogoutView, PasswordChangeView
from django.urls import path
from django.views.i18n import set_language

from runs.access.permissions import public, signed_in

urlpatterns = [
    path("login/", public(LoginView.as_view(template_name="accounts/login.html")), name="login"),
    path("logout/", public(LogoutView.as_view()), name="logout"),
    path("language/", public(set_language), name="set_language"),
    path("password/", signed_in(PasswordChangeView.as_view()), name="password-change"),
    path("setup/<str:key>/", public(LoginView.as_view()), name="setup"),
]
