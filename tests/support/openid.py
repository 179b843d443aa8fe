"""An OpenID Connect provider on loopback, which signs in whoever `subject` names."""

import base64
import hashlib
import json
import secrets
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec


class OpenIdProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.client_secret = secrets.token_urlsafe()
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.subject, self.audience = None, "nexus"
        self.auth_method, self.names_auth_method = "client_secret_post", False
        self.challenges = {}
        self.env = {
            "NEXUS_OIDC_ISSUER": self.issuer,
            "NEXUS_OIDC_CLIENT_ID": "nexus",
            "NEXUS_OIDC_CLIENT_SECRET": self.client_secret,
            "NEXUS_OIDC_NAME": "Acme ID",
        }

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def claims(self):
        name = self.subject
        return {"sub": name, "preferred_username": name, "email": f"{name}@example.com"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, issuer = urlsplit(self.path), self.server.issuer
        if url.path == "/authorization":
            self._authorise(dict(parse_qsl(url.query)))
        elif url.path == "/userinfo":
            self._answer(self.server.claims())
        else:
            names = ("authorization", "token", "userinfo")
            endpoints = {f"{name}_endpoint": f"{issuer}/{name}" for name in names}
            if self.server.names_auth_method:
                endpoints["token_endpoint_auth_methods_supported"] = [self.server.auth_method]
            self._answer({"issuer": issuer, "jwks_uri": f"{issuer}/keys", **endpoints})

    def do_POST(self):
        server = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        expected = (server.client_secret, server.challenges.pop(form["code"], None))
        if (self._client_secret(form), proof.decode().rstrip("=")) != expected:
            self._answer({"error": "invalid_grant"}, 400)
            return
        claims = {"iss": server.issuer, "aud": server.audience, "exp": int(time.time()) + 60}
        id_token = jwt.encode(claims | server.claims(), server.key, "ES256")
        self._answer({"access_token": secrets.token_urlsafe(), "id_token": id_token})

    def _client_secret(self, form):
        if self.server.auth_method == "client_secret_post":
            return form.get("client_secret")
        basic = self.headers.get("Authorization", "").removeprefix("Basic ")
        return base64.b64decode(basic).decode().partition(":")[2]

    def _authorise(self, query):
        code = secrets.token_urlsafe()
        self.server.challenges[code] = query["code_challenge"]
        answer = {"code": code} if self.server.subject else {"error": "access_denied"}
        back = f"{query['redirect_uri']}?{urlencode({**answer, 'state': query['state']})}"
        self._answer({}, 302, Location=back)

    def _answer(self, document, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass
