"""Django's settings. docs/configuration.md lists the variables that change them."""

import os
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from django.http.request import split_domain_port

from kaireon import __version__, environment, logs, paths

DATA_DIR = paths.data_dir()
DEBUG = False

DATABASES = {
    "default": environment.database(
        environment.url("KAIREON_DATABASE_URL", (*environment.POSTGRES, "sqlite")), DATA_DIR
    )
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
BROKER_URL = environment.broker("KAIREON_BROKER_URL")
SNAPSHOT_SECONDS = environment.seconds("KAIREON_SNAPSHOT_SECONDS", 60)
ALERT_WEBHOOK_URL = environment.url("KAIREON_ALERT_WEBHOOK_URL", ("http", "https"))
PUBLIC_URL = environment.origin("KAIREON_PUBLIC_URL")
OIDC = environment.provider(PUBLIC_URL)
TRUSTED_PROXIES = environment.networks("KAIREON_TRUSTED_PROXIES")
RETENTION_DAYS = environment.days("KAIREON_RETENTION_DAYS")
BROWSER_CALLS_PER_MINUTE = environment.count("KAIREON_BROWSER_CALLS_PER_MINUTE", 300)

# Create the data folder only now, after every variable has been validated.
_generated_secret = paths.prepare(DATA_DIR)
SECRET_KEY = os.environ.get("KAIREON_SECRET_KEY") or _generated_secret

INSTALLED_APPS = [
    "models_app",
    "kaireon.runtime",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "kaireon.proxy.from_visitor",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "models_app.web.zones.in_users_zone",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
    "models_app.web.once.PostOnceMiddleware",
    "models_app.web.outages.OutageMiddleware",
]
ROOT_URLCONF = "kaireon.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [paths.TEMPLATES],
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
TIME_ZONE = "UTC"
USE_I18N = False

FILE_UPLOAD_HANDLERS = [
    "django.core.files.uploadhandler.MemoryFileUploadHandler",
    "models_app.web.files.upload_handler.UnnamedFileUploadHandler",
]

STATIC_URL = "/static/"
_plotly = find_spec("plotly")
assert _plotly
STATICFILES_DIRS = [("plotly", Path(str(_plotly.origin)).parent / "package_data")]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "models_app.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "/accounts/login/"
LOGIN_REDIRECT_URL = "/"
LOGIN_FAILURES = 5
AXES_FAILURE_LIMIT = "kaireon.proxy.failure_limit"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "registration/locked_out.html"
# Browsers share cookies between ports, so Django's usual names would clash with other local sites.
SESSION_COOKIE_NAME = "kaireon_session"

# Nothing builds a link from the Host header, so any host is safe until the public one is known.
ALLOWED_HOSTS = ["*"]
if PUBLIC_URL:
    ALLOWED_HOSTS = [split_domain_port(urlsplit(PUBLIC_URL).netloc)[0]]
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    MIDDLEWARE.insert(0, "kaireon.proxy.as_public")
if PUBLIC_URL and PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 30 * 86400
    SILENCED_SYSTEM_CHECKS = [
        "security.W008",  # only the proxy knows that a request was plain HTTP, so it does the redirect
        "security.W005",  # HSTS for subdomains, and
        "security.W021",  # preloading it, are for the domain's owner to choose
    ]

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "models_app.api.auth.KeyAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["models_app.api.auth.HasDeclaredAbility"],
    "DEFAULT_RENDERER_CLASSES": ["models_app.api.bodies.JsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "models_app.api.bodies.AlwaysJson",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "models_app.api.errors.error_response",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Kaireon",
    "DESCRIPTION": "Ask `score` which offer to show, and report what happened to `respond`.",
    "VERSION": __version__,
    "OAS_VERSION": "3.1.0",
    "SERVE_PERMISSIONS": ["rest_framework.permissions.AllowAny"],  # the schema is public
    "SERVE_INCLUDE_SCHEMA": False,
    "PREPROCESSING_HOOKS": ["models_app.api.openapi.without_trailing_slashes"],
    "POSTPROCESSING_HOOKS": ["models_app.api.openapi.add_components"],
}

LOGGING = logs.CONFIG
