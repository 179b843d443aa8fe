"""The site as a WSGI application."""

import django
from django.core.wsgi import get_wsgi_application

from nexusweb.static_files import collect_once

# WhiteNoise lists the static files as the application is made.
django.setup()
collect_once()
application = get_wsgi_application()
