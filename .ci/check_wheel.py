"""Installs the wheel outside the checkout, without the test tools, and uses `kaireon demo` like a browser.

An argument, such as a git URL, is installed in the wheel's place.
"""

import re
import socket
import subprocess
import sys
import tempfile
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

CHECKOUT = Path(__file__).resolve().parent.parent
PASSWORD = "a-password-for-the-wheel"


def install(folder: Path, source: str | None) -> None:
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source is None:
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True)
        source = str(next(folder.glob("*.whl")))
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip[0] = str(folder / "venv/bin/python")
    subprocess.run([*pip, "install", "--no-compile", "-c", CHECKOUT / "requirements.txt", source], check=True)


def browse(url: str) -> None:
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    files: set[str] = set()

    def page(path: str, form: dict[str, str] | None = None) -> str:
        data = urlencode(form).encode() if form else None
        with browser.open(urljoin(url, path), data, timeout=60) as reply:
            assert form or reply.url.endswith(path), f"{path} led to {reply.url}"
            html = reply.read().decode()
        files.update(re.findall(r'"(/static/[^"]+\.\w+)"', html))
        return html

    (token,) = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', page("/accounts/login/"))
    page("/accounts/login/", {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token})
    models = set(re.findall(r'href="(/models/[^/"]+/)"', page("/")))
    assert models, "the overview lists no model"
    assert any('role="meter"' in html for html in [page(path) for path in models]), "no model shows its arms"
    for path in ("/lab/", "/admin/", "/api/docs/", "/api/v1/schema"):
        page(path)
    assert any(path.endswith(".css") for path in files), "no page has a style sheet"
    assert any("plotly" in path for path in files), "no page loads the charts"
    for path in files:
        with browser.open(urljoin(url, path), timeout=60) as reply:
            assert reply.read(), f"{path} is empty"
    print(f"The installed demo serves {len(models)} models' pages and {len(files)} static files.")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe, tempfile.TemporaryDirectory() as folder:
        install(Path(folder), sys.argv[1] if sys.argv[1:] else None)
        port = probe.getsockname()[1]
        probe.close()
        url, command = f"http://127.0.0.1:{port}", [f"{folder}/venv/bin/kaireon", "demo", "--port", str(port)]
        env = {"KAIREON_ADMIN_PASSWORD": PASSWORD, "HOME": folder, "LANG": "C.UTF-8"}
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as demo:
            try:
                assert any(url in line for line in demo.stdout or ()), "the demo ended before it was ready"
                browse(url)
            finally:
                demo.terminate()
        assert demo.returncode == 0, f"the demo stopped with code {demo.returncode}"


if __name__ == "__main__":
    main()
