"""Where the code and the data live. Data never lives under the code."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from django.core.management.utils import get_random_secret_key
from platformdirs import user_data_path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the templates inside the package; a checkout keeps them beside it.
TEMPLATES = PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent / "templates"


def data_dir() -> Path:
    folder = os.environ.get("KAIREON_DATA_DIR") or user_data_path("kaireon")
    return Path(os.path.expanduser(folder)).resolve()


def prepare(folder: Path) -> str:
    """Creates the data folder, private to its owner, and returns its secret key, generating one if needed."""
    path = folder / "secret_key"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Making the draft also shows that the folder is writable.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
            if not path.exists():
                draft.write(get_random_secret_key())
                draft.flush()
                os.fsync(draft.fileno())
                # Linking is atomic and fails if the file exists, so two first starts agree on one secret.
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        secret = path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(f"KAIREON_DATA_DIR: cannot use {folder}: {error.strerror}.") from error
    if not secret:
        raise ImproperlyConfigured(f"KAIREON_DATA_DIR: {path} is empty. Delete it to get a new secret.")
    return secret
