from django.urls import URLResolver


def routes(patterns, prefix="/"):
    """Each route of the site in full, with its pattern."""
    for pattern in patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
        else:
            yield route, pattern
