"""The container's files agree with the product. No image is built."""

import json
import re
import shlex
import tomllib
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import yaml
from django.urls import resolve

from kaireon import environment
from kaireon.runtime.management.commands import serve
from kaireon.runtime.supervisor import GRACE_SECONDS
from models_app.api.views.service import HealthzView

ROOT = Path(__file__).parents[2]
#: The last of each instruction in the Dockerfile.
IMAGE = dict(re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.M))
IMAGE_VARIABLES = dict(pair.split("=") for pair in shlex.split(IMAGE["ENV"]))
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
KAIREON, POSTGRES = SERVICES["kaireon"], SERVICES["postgres"]


def test_the_port_that_serve_opens_is_checked_and_published_and_serve_has_time_to_stop():
    command, *arguments = json.loads(IMAGE["CMD"])
    options = serve.Command().create_parser("kaireon", command).parse_args(arguments)
    assert (command, options.host, str(options.port)) == ("serve", "0.0.0.0", IMAGE["EXPOSE"])
    assert KAIREON["ports"] == [f"${{PUBLISH_AT:-127.0.0.1:{options.port}}}:{options.port}"]
    port, path = re.search(r"'127.0.0.1', (\d+).*'GET', '(.*?)'", IMAGE["HEALTHCHECK"]).groups()
    assert (int(port), resolve(path).func.view_class) == (options.port, HealthzView)
    assert int(KAIREON["stop_grace_period"].removesuffix("s")) > GRACE_SECONDS


def test_the_variables_are_kaireons_and_lead_to_the_volume_the_database_and_the_broker(tmp_path):
    given = IMAGE_VARIABLES | KAIREON["environment"]
    known = re.findall(r'"(KAIREON_\w+)"', (ROOT / "kaireon/settings.py").read_text())
    known += re.findall(r'"(KAIREON_\w+)"', (ROOT / "kaireon/paths.py").read_text())
    assert {name for name in given if name.startswith("KAIREON_")} <= set(known)
    assert given["KAIREON_DATA_DIR"] == IMAGE["VOLUME"]
    assert f"data:{IMAGE['VOLUME']}" in KAIREON["volumes"]

    url = environment.checked_url(given["KAIREON_DATABASE_URL"], "URL", environment.POSTGRES)
    database = environment.database(url, tmp_path)
    assert database["USER"] == database["NAME"] == POSTGRES["environment"]["POSTGRES_USER"]
    assert set(KAIREON["volumes"]) & set(POSTGRES["volumes"]) == {f"socket:{database['OPTIONS']['host']}"}
    broker = SERVICES[urlsplit(given["KAIREON_BROKER_URL"]).hostname]
    assert set(broker["networks"]) <= set(KAIREON["networks"])


def test_kaireon_is_not_root_and_nothing_else_can_be_reached():
    assert int(IMAGE["USER"].partition(":")[0]) > 0
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["kaireon"]
    assert POSTGRES["network_mode"] == "none"


def test_the_build_gets_the_wheels_sources_and_the_pins_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    sources = {PurePosixPath(path).parts[0] for path in (*wheel["packages"], *wheel["force-include"])}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    allowed = {rule[1:] for rule in rules if rule.startswith("!")}
    assert allowed == {*sources, "pyproject.toml", project["project"]["readme"], "requirements.txt"}
