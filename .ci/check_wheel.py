"""Installs the wheel outside the checkout, without the test tools, and uses `kaireon demo` as users do."""

import argparse
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

CHECKOUT = Path(__file__).resolve().parent.parent
PASSWORD = "a-password-for-the-wheel"


def install(folder: Path, source: str | None, lowest: bool) -> None:
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source is None:
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True)
        source = str(next(folder.glob("*.whl")))
    if lowest:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
        # Read from the project's file, its dependencies count as direct ones.
        wanted = ["--resolution", "lowest-direct", "-r", CHECKOUT / "pyproject.toml", source]
        subprocess.run([*uv, "pip", "install", "--python", folder / "venv/bin/python", *wanted], check=True)
        return
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip += ["--python", str(folder / "venv/bin/python")]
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


def score(url: str, key: str) -> None:
    opener = build_opener(ProxyHandler({}))

    def call(path: str, body: dict[str, object] | None = None) -> str:
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        with opener.open(Request(url + path, data, headers), timeout=60) as reply:
            return reply.read().decode()

    call("/api/v1/algorithm-models", {"key": "check", "modelState": {"arms": {"a": {}, "b": {}}}})
    decision = json.loads(call("/api/v1/algorithm-models/check/score", {"customerId": "c-1"}))
    receipt = call("/api/v1/respond", {"recommendationId": decision["recommendationId"], "outcome": "click"})
    assert json.loads(receipt)["status"] == "recorded", receipt
    for _ in range(300):
        if 'kaireon_sweep_age_seconds{sweep="refresh"}' in call("/metrics"):
            print("It scores, records an outcome and sweeps.")
            return
        time.sleep(0.2)
    raise AssertionError("no sweep has run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", help="what to install in the wheel's place, such as a git URL")
    parser.add_argument("--lowest", action="store_true", help="use the oldest dependencies that are allowed")
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as probe, tempfile.TemporaryDirectory() as folder:
        install(Path(folder), options.source, options.lowest)
        port = probe.getsockname()[1]
        probe.close()
        url, command = f"http://127.0.0.1:{port}", [f"{folder}/venv/bin/kaireon", "demo", "--port", str(port)]
        env = {"KAIREON_ADMIN_PASSWORD": PASSWORD, "HOME": folder, "LANG": "C.UTF-8"}
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as demo:
            try:
                keys = (line.split()[-1] for line in demo.stdout or () if "Editor key:" in line)
                key = next(keys, None)
                assert key, "the demo ended before it was ready"
                browse(url)
                score(url, key)
            finally:
                demo.terminate()
        assert demo.returncode == 0, f"the demo stopped with code {demo.returncode}"


if __name__ == "__main__":
    main()
