"""Whose address a request has, behind each kind of proxy and with none."""

import pytest
from django.core.exceptions import ImproperlyConfigured

from kaireon import environment
from models_app.accounts import addresses
from models_app.accounts.addresses import visitor_address

VISITOR, FORGED, BALANCER, GOOGLE = "8.8.8.8", "9.9.9.9", "34.120.0.7", "35.191.3.4"


@pytest.fixture
def configure(settings, monkeypatch):
    def configured(public_url=None, proxies=""):
        monkeypatch.setenv("KAIREON_TRUSTED_PROXIES", proxies)
        settings.PUBLIC_URL = public_url
        settings.TRUSTED_PROXIES = environment.networks("KAIREON_TRUSTED_PROXIES")

    return configured


@pytest.mark.parametrize("claim", ["", f"{FORGED}, ", f"{FORGED}, 127.0.0.1, {GOOGLE},"])
@pytest.mark.parametrize(
    ("given", "peer", "appended"),
    [
        ({}, "127.0.0.1", VISITOR),
        ({}, "::ffff:127.0.0.1", f"{VISITOR}, ::1"),
        ({}, "", VISITOR),
        ({}, GOOGLE, f"{VISITOR},{BALANCER}"),
        ({}, "127.0.0.1", f"{VISITOR},{BALANCER}, 130.211.1.1"),
        ({"public_url": "https://example.com"}, "10.0.0.2", f"{VISITOR}:50123"),
        ({"public_url": "https://example.com"}, "100.64.0.2", f"::ffff:{VISITOR}:50123"),
        ({"proxies": f"10.0.0.0/8, {BALANCER}"}, "10.0.0.2", f"{VISITOR},{BALANCER}"),
        ({"proxies": "10.0.0.0/8"}, "10.0.0.2", f"{VISITOR}:50123, 10.1.0.6"),
        ({"proxies": "2606:4700::/32"}, "2606:4700::1", VISITOR),
    ],
)
def test_a_proxy_gives_the_visitors_address_whatever_they_claim(configure, given, peer, appended, claim):
    configure(**given)
    assert visitor_address(peer, claim + appended) == VISITOR


@pytest.mark.parametrize(
    ("given", "peer"),
    [
        ({}, VISITOR),
        ({}, "192.168.1.5"),
        ({"public_url": "https://example.com"}, VISITOR),
        ({"public_url": "https://example.com", "proxies": "10.0.0.2"}, "10.0.0.3"),
        ({"public_url": "https://example.com", "proxies": "none"}, "127.0.0.1"),
    ],
)
def test_a_direct_visitor_cannot_forge_an_address(configure, given, peer):
    configure(**given)
    assert visitor_address(peer, f"{FORGED}, {FORGED}") == peer


def test_nor_can_one_who_reaches_the_proxy_from_a_private_network(configure):
    configure(public_url="https://example.com")
    assert visitor_address("10.0.0.2", f"{FORGED}, 192.168.1.5") == "192.168.1.5"


@pytest.mark.parametrize(
    "entry", ["2606:4700::1", "[2606:4700::2]", "[2606:4700::3]:80", "2606:4700::4:50123"]
)
def test_an_ipv6_subscriber_is_one_visitor(entry):
    assert visitor_address("127.0.0.1", entry) == "2606:4700::"


@pytest.mark.parametrize("entry", ["unknown", "", ":80", "[", "8.8.8"])
def test_nothing_is_read_past_an_entry_that_is_no_address(entry):
    assert visitor_address("127.0.0.1", f"{FORGED},{entry}") == "127.0.0.1"


def test_a_proxy_that_is_not_trusted_is_logged_once(caplog):
    addresses._warn_of_unknown_proxy.cache_clear()
    assert {visitor_address("172.17.0.1", address) for address in (VISITOR, FORGED)} == {"172.17.0.1"}
    assert caplog.text.count("KAIREON_TRUSTED_PROXIES") == 1


@pytest.mark.parametrize("proxies", ["2", "nginx", "*", "0.0.0.0/0", "10.0.0.0/33", ","])
def test_a_bad_list_of_proxies_is_refused_by_name(configure, proxies):
    with pytest.raises(ImproperlyConfigured, match=r"^KAIREON_TRUSTED_PROXIES must"):
        configure(proxies=proxies)
