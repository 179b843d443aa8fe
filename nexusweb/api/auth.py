"""Letting a token in, to its own project and within its scopes."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from nexusweb.api.problems import Problem, unauthorised
from runs.access.models import Scope, Token
from runs.access.tokens import TokenRefused, authenticate


class ApiRequest(HttpRequest):
    auth: Token


class BearerToken(HttpBearer):
    """Asks for a token with `scope`, or for any token if that is None."""

    def __init__(self, scope: Scope | None) -> None:
        super().__init__()
        self.scope = scope

    def authenticate(self, request: HttpRequest, token: str) -> Token:
        try:
            found = authenticate(token.strip())
        except TokenRefused as refusal:
            raise unauthorised(str(refusal)) from None
        if self.scope and self.scope not in found.scopes:
            raise Problem(403, f"This needs a token with the scope `{self.scope}`.")
        return found
