"""The demo shop's two models and its browser key. They get no simulated traffic."""

from typing import Any

from django.utils.crypto import salted_hmac

from models_app.accounts.keys import create_key, digest, secret_from
from models_app.catalog.models import create_model
from models_app.models import ApiKey
from models_app.schemas.models import ModelBody

BANNER, CAROUSEL = "shop-banner", "shop-carousel"
_BANNERS = {
    "free-delivery": ("Free delivery this week", "On every order, however small.", "Start shopping"),
    "ten-off": ("10% off your first order", "It comes off at the checkout.", "Claim 10% off"),
    "tasting-box": ("Not sure where to start?", "Try five teas in one small box.", "See the tasting box"),
}
_PRODUCTS = {
    "assam": ("Breakfast Assam", "Strong and malty", "€6.50"),
    "sencha": ("Sencha", "Fresh and grassy", "€8.00"),
    "oolong": ("Roasted oolong", "Nutty and smooth", "€9.50"),
    "mint": ("Garden mint", "Free of caffeine", "€4.50"),
    "chai": ("Spiced chai", "Best with milk", "€7.00"),
    "teapot": ("Glass teapot", "Holds four cups", "€24.00"),
}


def _model(key: str, name: str, fields: tuple[str, ...], offers: dict[str, Any]) -> dict[str, Any]:
    arms = {
        offer_id: {"label": texts[0], "payload": dict(zip(fields, texts, strict=True), url=f"#{offer_id}")}
        for offer_id, texts in offers.items()
    }
    return {
        "key": key,
        "name": f"{name} (example)",
        "description": "It fills the example shop at /shop/. Only your own visits and clicks change it.",
        "config": {"requireImpression": True},
        "modelState": {"arms": arms},
    }


def _seed() -> str:
    return salted_hmac("the demo's shop", "", algorithm="sha256").hexdigest()


def create_shop(*, origins: list[str], actor: str) -> None:
    for body in (
        _model(BANNER, "Shop banner", ("title", "text", "button"), _BANNERS),
        _model(CAROUSEL, "Shop carousel", ("name", "text", "price"), _PRODUCTS),
    ):
        create_model(body=ModelBody.parse(body), actor=actor)
    create_key(
        name="example shop",
        role=ApiKey.BROWSER,
        models=["shop-*"],
        origins=origins,
        seed=_seed(),
        actor=actor,
    )


def shop_key() -> str | None:
    """The shop's browser key, or None outside the demo, where no key is issued from that seed."""
    secret = secret_from(_seed())
    return secret if ApiKey.objects.filter(digest=digest(secret)).exists() else None
