"""The demo's example shop. It uses nothing that another site's page could not."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from models_app.demo.scenarios import COUPON
from models_app.demo.shop import BANNER, CAROUSEL, shop_key
from models_app.models import AlgorithmModel
from models_app.web.access import CONTENT_POLICY

#: What the carousel shows if Kaireon does not answer.
_OWN_PRODUCTS = ("Black teas", "Green teas", "Herbal teas", "Teaware")


@require_safe
def shop(request: HttpRequest) -> HttpResponse:
    key = shop_key()
    if key is None:
        raise Http404
    context = {"key": key, "banner": BANNER, "carousel": CAROUSEL, "own_products": _OWN_PRODUCTS}
    context["coupon"] = COUPON.key if AlgorithmModel.objects.filter(key=COUPON.key).exists() else ""
    response = render(request, "demo/shop.html", context)
    response["Content-Security-Policy"] = CONTENT_POLICY
    return response
