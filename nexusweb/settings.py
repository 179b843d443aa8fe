"""The site's settings, all fed by environment variables."""

from pathlib import Path
from urllib.parse import urlsplit

from csp.constants import NONE, SELF, UNSAFE_INLINE
from django.http.request import split_domain_port

from nexusweb import environment

PACKAGE_DIR = Path(__file__).resolve().parent
DATA_DIR = environment.data_dir()
SECRET_KEY = environment.secret_key(DATA_DIR)

# Hosts, CSRF, HTTPS and the sub-path all follow from the one public address.
BASE_URL = environment.base_url()
_base = urlsplit(BASE_URL)
ALLOWED_HOSTS = [".localhost", "127.0.0.1", "[::1]"]
if BASE_URL:
    ALLOWED_HOSTS.append(split_domain_port(_base.netloc)[0])
    CSRF_TRUSTED_ORIGINS = [f"{_base.scheme}://{_base.netloc}"]
FORCE_SCRIPT_NAME = _base.path or None
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = LANGUAGE_COOKIE_PATH = _base.path or "/"
if _base.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = LANGUAGE_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # These ask for HSTS on subdomains and in browsers' lists, which is for a domain's owner to say.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
CSRF_FAILURE_VIEW = "nexusweb.error_pages.csrf_failure"

ROOT_URLCONF = "nexusweb.urls"

INSTALLED_APPS = [
    "nexusweb",
    "nexusweb.monitoring",
    "metrics",
    "metrics.alerts",
    "metrics.policy",
    "runs",
    "runs.access",
    "runs.changes",
    "runs.prices",
    "runs.traces",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "django_htmx",
    "ninja",
]
MIDDLEWARE = [
    "nexusweb.proxy.public_address",
    "csp.middleware.CSPMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "nexusweb.api.site.routing_problems",
    "nexusweb.resubmission.once_only",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "runs.selectors.urls.keep_view",
    "nexusweb.error_pages.DatabaseTroubleMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The wheel carries the templates inside the package; a checkout has them beside it.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = f"{_base.path}/static/"
STATICFILES_FINDERS = [
    "django.contrib.staticfiles.finders.AppDirectoriesFinder",
    "nexusweb.static_files.PlotlyFinder",
]
STATIC_ROOT = DATA_DIR / "static" / "files"
STORAGES = {"staticfiles": {"BACKEND": "whitenoise.storage.CompressedManifestStaticFilesStorage"}}
# For a file that is asked for without its hash. With it, the file is cached for good.
WHITENOISE_MAX_AGE = 0
WHITENOISE_SKIP_COMPRESS_EXTENSIONS = ["map", "png"]

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
PASSWORD_RESET_TIMEOUT = 24 * 3600
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

OPENID_PROVIDER = environment.openid_provider()
if OPENID_PROVIDER:
    INSTALLED_APPS.append("allauth.socialaccount.providers.openid_connect")
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [OPENID_PROVIDER]}}
    SOCIALACCOUNT_ADAPTER = "nexusweb.accounts.openid.InvitedOnlyAdapter"

# No inline script, and nothing from another host.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        # Plotly styles its charts inline, and saves them as images through data and blob URLs.
        "style-src": [SELF, UNSAFE_INLINE],
        "img-src": [SELF, "data:", "blob:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
        # Browsers hold a form's redirect to this too, and single sign-on leads to the provider.
        "form-action": None if OPENID_PROVIDER else [SELF],
    }
}

globals().update(environment.mail_server())
EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = (
    environment.variable("NEXUS_MAIL_FROM") or f"Nexus <nexus@{_base.hostname or 'localhost'}>"
)
ALERT_NETWORKS = environment.alert_networks()

DATABASES = {"default": environment.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

TIME_ZONE = environment.time_zone()
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("ja", "日本語")]
LOCALE_PATHS = [PACKAGE_DIR / "locale"]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"redacting": {"class": "nexusweb.logs.RedactingFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "nexusweb": {"level": "INFO"},
    },
}
