"""What `kaireon serve` runs: score and respond on the event loop, and everything else in Django's threads."""

from kaireon.wsgi import application as site

# isort: split
# Django is set up by now.
from models_app.api.fast_path import FastPath

application = FastPath(site)
