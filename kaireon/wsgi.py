"""The whole site for a WSGI server. `kaireon serve` runs it behind `asgi`, which is faster."""

import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kaireon.settings")
application = get_wsgi_application()
