from django.http import HttpRequest, QueryDict


def posted(request: HttpRequest) -> QueryDict | None:
    """A form's data. Unlike `request.POST or None`, it tells an empty form from none."""
    return request.POST if request.method == "POST" else None
