"""A form that is sent twice, by a double click or a reload, takes effect once.

Each rendering of a form has its own masked CSRF token, so the body of a POST identifies it. The
repeat gets the first answer. That answer can hold a secret, so it is stored encrypted with a key
that is made from the body, which the server does not keep.
"""

import json
import time
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from cryptography.fernet import Fernet
from django.db import DatabaseError, IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac

from runs.access.models import Submission

_DOUBLE_CLICK = timedelta(seconds=10)
# A secret is shown again for a while. After that, a reload leads to the empty form.
_SECRET_SHOWN_FOR = timedelta(minutes=15)
_RELOAD_EXPECTED_FOR = timedelta(days=30)
_LONGEST_REQUEST = timedelta(seconds=60)


def once_only(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        is_form = request.content_type == "application/x-www-form-urlencoded"
        is_page = not request.path_info.startswith(("/api/", "/v1/"))
        if not (request.method == "POST" and is_form and is_page and _has_token(request)):
            return get_response(request)
        sent = request.get_full_path().encode() + b"\n" + request.body
        digest, key = (salted_hmac(use, sent, algorithm="sha256") for use in ("digest", "key"))
        cipher = Fernet(urlsafe_b64encode(key.digest()))
        # The view will say that the database is away.
        with suppress(DatabaseError):
            if earlier := _claim(digest.hexdigest()):
                return _repeated(request, earlier, cipher)
        response = get_response(request)
        with suppress(DatabaseError):
            _remember(digest.hexdigest(), response, cipher)
        return response

    return middleware


def forget_submissions() -> None:
    now = timezone.now()
    Submission.objects.filter(expires_at__lte=now).delete()
    Submission.objects.filter(answer_until__lte=now).exclude(answer="").update(answer="")


def _has_token(request: HttpRequest) -> bool:
    return b"csrfmiddlewaretoken=" in request.body


def _claim(digest: str) -> Submission | None:
    """None for the first to ask. A repeat waits until the first has been answered."""
    while True:
        now, same = timezone.now(), Submission.objects.filter(digest=digest)
        if (earlier := same.filter(expires_at__gt=now).first()) and earlier.answer_until:
            return earlier
        if not earlier:
            with suppress(IntegrityError), transaction.atomic():
                same.filter(expires_at__lte=now).delete()
                Submission.objects.create(digest=digest, expires_at=now + _LONGEST_REQUEST)
                return None
        time.sleep(0.05)


def _remember(digest: str, response: HttpResponse, cipher: Fernet) -> None:
    row, now = Submission.objects.filter(digest=digest), timezone.now()
    shows_secret = getattr(response, "shows_secret", False)
    if not (shows_secret or response.status_code == HttpResponseRedirect.status_code):
        # The form came back with an error, or was refused, and nothing was done.
        row.delete()
        return
    cookies = [cookie.OutputString() for cookie in response.cookies.values()]
    content = b64encode(response.content).decode()
    answer = [response.status_code, dict(response.headers), cookies, content]
    row.update(
        answer=cipher.encrypt(json.dumps(answer).encode()).decode(),
        answer_until=now + (_SECRET_SHOWN_FOR if shows_secret else _DOUBLE_CLICK),
        expires_at=now + (_RELOAD_EXPECTED_FOR if shows_secret else _DOUBLE_CLICK),
    )


def _repeated(request: HttpRequest, earlier: Submission, cipher: Fernet) -> HttpResponse:
    if not (earlier.answer and earlier.answer_until and earlier.answer_until > timezone.now()):
        return HttpResponseRedirect(request.get_full_path())
    status, headers, cookies, content = json.loads(cipher.decrypt(earlier.answer))
    response = HttpResponse(b64decode(content), status=status, headers=headers)
    for cookie in cookies:
        response.cookies.load(cookie)
    return response
