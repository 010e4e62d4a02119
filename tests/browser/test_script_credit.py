"""What kaireon.js reports, on pages as people build them."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PATIENCE_MS
from tests.browser.script_site import Site, tag

pytestmark = pytest.mark.browser
TITLE = '<b data-kaireon-text="title">Own</b>'
LINK = '<a href="#own" data-kaireon-href="url" data-kaireon-text="title">Own</a>'
ICON = '<svg width="20" height="20" {}></svg>'
#: A web component that puts its content in a button.
X_BUTTON = """<script>customElements.define("x-button", class extends HTMLElement {
    connectedCallback() { this.attachShadow({ mode: "open" }).innerHTML = "<button><slot></slot></button>"; }
})</script>"""
CHROME = "Mozilla/5.0 (Linux; Android 14; {}) AppleWebKit/537.36 Chrome/130.0.0.0 Mobile Safari/537.36"


@pytest.fixture
def site(chromium):
    errors = []
    with chromium.new_context(viewport={"width": 800, "height": 600}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield Site(page)
    assert errors == []


def slot(content, attributes=""):
    return f'<div data-kaireon="MODEL" {attributes}>{content}</div>'


def test_only_a_click_on_the_offer_is_a_click(site):
    icon, unseen = ICON, "<span style='position: absolute; width: 1px; overflow: hidden'>{}</span>"
    clicks = {
        "link": slot(f"<a it href='#'>{TITLE}</a><button>Close</button>"),
        "anywhere": slot(f"<p it>{TITLE}</p>"),
        "submit": slot(f"<form>{LINK}<input><input it type=submit></form>"),
        "input_button": slot(f"{LINK}<input it type=button value=Buy>"),
        "input_image": slot(f"{LINK}<input it type=image alt=Buy>"),
        "role": slot(f"{LINK}<span it role=button>Buy</span>"),
        "label_of_submit": slot("<form><label it for=go>Buy</label><input id=go type=button></form>"),
        "around": f"<a href='#'>{slot(f'<p it>{TITLE}</p><button>Close</button>')}</a>",
        "beside_in_link": f"<a href='#'><i it>New</i>{slot(TITLE)}</a>",
        "stopped": f"<div onclick='event.stopPropagation()'>{slot('<button it>Buy</button>')}</div>",
        "close_the_deal": slot("<button it>Close the deal</button>"),
        "closet": slot("<a it href='/close' class=closet>Closet sale</a>"),
        "accept_and_shut": slot("<button it data-bs-dismiss=modal>Accept</button>"),
        "cart_icon": slot(f"<button it aria-label='Add to cart'>{icon.format('')}</button>"),
        "arrow_in_button": slot(f"<button>Buy {icon.format('it class=icon-next')}</button>"),
        "marked_click": slot("<button it data-kaireon-outcome=click>Close</button>"),
        "passed_on": slot(f"<p it onclick='this.nextSibling.click()'>Card</p>{LINK}"),
        "beside_terms": slot("<button it>Buy</button><a href=/terms>Terms</a>"),
        "no_fees": slot(f"{LINK}<button it>No fees, ever</button>"),
        "image_link": slot(f"{LINK}<a it href=#sale><img alt='Next day delivery'></a>"),
        "icon_link": slot(f"{LINK}<a it href=/cart class=next>{icon.format('')}</a>"),
        "close_up": slot(f"{LINK}<button it><img alt='Close-up of a coat'></button>"),
        "close_to_you": slot(f"<button it aria-label='A store close to you'>{icon.format('')}</button>"),
        "link_that_shuts": slot(f"{LINK}<a it href=#sale class=js-popup-close>Get yours</a>"),
        "discount_that_shuts": slot(f"{LINK}<a it class=js-popup-close>Get 20% off</a>"),
        "primary_that_shuts": slot(f"{LINK}<button it class=btn-primary data-bs-dismiss>Accept</button>"),
        "later": slot("<button it data-kaireon-text=later>Own</button>"),
        "card": slot(f"<p it>{TITLE}</p><button>×</button>", "onclick=''"),
        "card_by_cursor": slot(f"<p it>{TITLE}</p><button>×</button>", "style='cursor: pointer'"),
        "icon_submit": slot(f"<form>{LINK}<input><button it>{icon.format('')}</button></form>"),
        "unvalidated": slot("<form novalidate><input required><button it>Join</button></form>"),
        "component": slot(f"{LINK}<x-button it>Buy</x-button>{X_BUTTON}"),
    }
    others = {
        "text": slot(f"<p it>{TITLE}</p>{LINK}"),
        "cross": slot(f"{LINK}<button it>×</button>"),
        "cross_alone": slot(f"{TITLE}<span it>&times;</span>"),
        "cross_in_link": f"<a href='#'>{slot(f'{TITLE}<button it>✕</button>')}</a>",
        "close": slot(f"{LINK}<button it> Close </button>"),
        "close_input": slot(f"{LINK}<input it type=button value=Close>"),
        "no_thanks": slot(f"{LINK}<a it href='#'>No, thanks</a>"),
        "labelled": slot(f"{LINK}<button it aria-label='Close banner'>{icon.format('')}</button>"),
        "by_class": slot(f"{LINK}<button it class=banner__closeButton>Nej tak</button>"),
        "by_icon": slot(f"{LINK}<button it>{icon.format('class=icon-close')}</button>"),
        "bootstrap": slot(f"{LINK}<button it data-bs-dismiss=alert>{icon.format('')}</button>"),
        "arrow": slot(f"{LINK}<button it aria-label='Next slide'>›</button>"),
        "text_box": slot(f"<form>{TITLE}<input it><input type=submit></form>"),
        "text_box_alone": slot(f"{TITLE}<textarea it></textarea>"),
        "text_box_in_marked": slot("<input it>", "data-kaireon-outcome=click"),
        "label": slot("<label it><input type=checkbox> Remember me</label>"),
        "editable": slot("<p it contenteditable>Note</p>"),
        "summary": slot("<details><summary it>Terms</summary></details>"),
        "reset": slot("<form><button it type=reset>Clear</button></form>"),
        "disabled": slot("<button disabled><b it>Buy</b></button>"),
        "aria_disabled": slot("<a it href='#' aria-disabled=true>Buy</a>"),
        "opted_out": slot("<p data-kaireon-outcome><a it href='#'>Terms</a></p>"),
        "dismiss": slot("<button it data-kaireon-outcome=dismiss>×</button>"),
        "dismiss_around": slot("<p data-kaireon-outcome=dismiss><button it>×</button></p>"),
        "text_beside_cross": slot(f"<p it>{TITLE}</p><button>×</button>"),
        "any_icon": slot(f"{LINK}<button it aria-label=Sulje>{icon.format('')}</button>"),
        "icon_in_card": slot(f"{TITLE}<button it>{icon.format('')}</button>", "onclick=''"),
        "label_alone": slot(f"{TITLE}<button it aria-label=Schließen>{icon.format('')}</button>"),
        "icon_alone": slot(f"{TITLE}<button it><i class='bi bi-x-lg'></i></button>"),
        "for_readers": slot(f"{LINK}<button it>{unseen.format('Sulje ikkuna')}</button>"),
        "icon_font": slot(f"{LINK}<button it style='font-family: Material Icons'>clear</button>"),
        "shuts": slot(f"{LINK}<button it data-bs-dismiss=modal>Another time</button>"),
        "arrow_alone": slot(f"{TITLE}<button it>›</button>"),
        "arrows": slot("<button class=slick-prev>Back</button><button it class=slick-next>On</button>"),
        "arrow_link": slot(f"{LINK}<a it href=#slides role=button>{icon.format('')}</a>"),
        "dot": slot(f"{LINK}<button it aria-label='Go to slide 2'>2</button>"),
        "show_password": slot("<form><input><button it type=button>Show</button><input type=submit></form>"),
        "invalid": slot("<form><input required><button it>Join</button></form>"),
        "component_refusal": slot(f"{TITLE}<x-button it>No thanks</x-button>"),
        "beside_component": slot(f"<p it>{TITLE}</p><x-button>Buy</x-button>"),
    }
    refusals = "No thanks, I prefer full price", "Don’t show again", "Decline", "Nein danke", "Non merci"
    for at, words in enumerate([*refusals, "No, gracias", "Stäng", "Zamknij"]):
        others[f"refusal_{at}"] = slot(f"{LINK}<button it>{words}</button>")
    assert site.use_each(clicks | others, lambda it: it.click(force=True)) == sorted(clicks)
    assert site.sent("dismiss") == ["dismiss", "dismiss_around"]


@pytest.mark.parametrize("name", ["dialog", "div style='position: fixed; inset: 0; padding: 99px'"])
def test_a_backdrop_is_not_the_offer(site, name):
    site.visit(f"<{name} id=box data-kaireon=m>{TITLE}<script>box.showModal?.()</script>")
    site.page.mouse.click(3, 3)
    assert site.sent("click") == []
    site.page.click("b")
    assert site.sent("click") == ["m"]


def test_the_keyboard_counts_as_the_mouse_does(site):
    clicks = {
        "link": slot("<a it href='#'>Buy</a>"),
        "around": f"<a it href='#'>{slot(TITLE)}</a>",
        "role": slot("<span it role=button tabindex=0>Buy</span>"),
        "form": slot("<form><input it><input type=submit></form>"),
        "form_without_button": slot("<form><input it></form>"),
    }
    others = {
        "close": slot("<button it>Close</button>"),
        "text_area": slot("<textarea it></textarea>"),
        "around_hidden": f"<a it href='#'>Home{slot(TITLE, 'hidden')}</a>",
        "around_list": "<a it href='#'><ul data-kaireon-list=MODEL><li>One<li>Two</ul></a>",
        "form_around": f"<form>{slot(TITLE)}<input it></form>",
    }
    assert site.use_each(clicks | others, lambda it: it.press("Enter")) == sorted(clicks)


def test_other_buttons_drags_and_scripts_do_not_click(site):
    cases = {"link": slot("<a it href='#' draggable=false style='display: block'>Buy</a>")}
    cases["button"] = slot("<button it style='width: 100%'>Buy</button>")

    def drag(it):
        it.drag_to(it, source_position={"x": 300, "y": 5}, target_position={"x": 50, "y": 5})

    assert site.use_each(cases, lambda it: it.click(button="middle")) == ["link"]
    assert site.use_each(cases, lambda it: it.click(button="right")) == []
    assert site.use_each(cases, drag) == []
    # Whatever Playwright runs in a page counts as the visitor's doing, so only listen to this one.
    clicker = """<script>addEventListener("kaireon:served", ({ target }) => {
        Object.defineProperty(navigator, "userActivation", { value: { isActive: false } });
        target.firstChild.click();
    })</script>"""
    site.visit(slot(LINK) + clicker)
    assert site.sent("click") == []


def test_an_impression_is_what_the_visitor_could_see(site):
    seen = {
        "plain": slot(TITLE),
        "tall": slot(TITLE, "style='height: 50000px'"),
        "wide": slot(TITLE, "style='width: 50000px'"),
        "tall_in_panel": f"<div style='height:99px; overflow:auto'>{slot(TITLE, 'style=height:900px')}</div>",
        "clipped": f"<div style='height:99px; overflow:hidden'>{slot(TITLE, 'style=height:400px')}</div>",
        "contents": slot(TITLE, "style='display: contents'"),
        "floats": slot("<b style='float: left'>Buy</b>"),
        "contents_text": slot("Own", "data-kaireon-text=title style='display: contents'"),
    }
    hidden = {
        "invisible": slot(TITLE, "class=hidden style='visibility: hidden'"),
        "empty_box": slot(f"<div><p class=hidden style='visibility: hidden'>{TITLE}</p></div>"),
        "transparent": f"<div class=hidden style='opacity: 0'>{slot(TITLE)}</div>",
        "none": slot(TITLE, "class=hidden style='display: none'"),
        "collapsed": f"<div class=hidden style='height: 0; overflow: hidden'>{slot(TITLE)}</div>",
        "mostly_out": slot(TITLE, "class=hidden style='height: 400px; margin-top: 500px'"),
        "contents_below": f"<p class=hidden style=height:900px></p>{slot(TITLE, 'style=display:contents')}",
    }
    column = "<div style='position: absolute; top: 0; left: {}px; width: 55px'>{}</div>"
    site.page.set_viewport_size({"width": 1000, "height": 600})
    cases = enumerate((seen | hidden).items())
    site.visit("".join(column.format(at * 60, case.replace("MODEL", name)) for at, (name, case) in cases))
    site.until(lambda: len(site.sent("impression")) >= len(seen))
    assert site.sent("impression") == sorted(seen)

    site.page.evaluate("document.querySelectorAll('.hidden').forEach((each) => each.style = '')")
    site.until(lambda: site.sent("impression") == sorted(seen | hidden))


def test_a_page_that_nobody_has_opened_yet_reports_nothing(site):
    site.page.add_init_script(
        "for (const name of ['prerendering', 'hidden'])"
        "  Object.defineProperty(document, name, { value: true, writable: true })"
    )
    site.visit(slot(TITLE), wait=False)
    assert (site.sent("impression"), site.asked) == ([], [])
    site.page.evaluate(
        "document.prerendering = false; document.dispatchEvent(new Event('prerenderingchange'))"
    )
    expect(site.page.locator("b")).to_have_text("Offer MODEL")
    assert site.sent("impression") == []  # it is still in a background tab
    site.page.evaluate("document.hidden = false")
    site.until(lambda: site.accepted == ["impression"])


def test_a_crawler_gets_the_pages_own_content(site):
    visitors = [CHROME.format("CUBOT KingKong"), CHROME.format("K").replace("Chrome", "HeadlessChrome")]
    names = ("Googlebot/2.1", "bingbot/2.0", "Google-InspectionTool/1.0", "Bytespider", "Chrome-Lighthouse")
    session, served = site.page.context.new_cdp_session(site.page), []
    for agent in [*visitors, *(f"{CHROME.format('K')} {name}" for name in names)]:
        session.send("Emulation.setUserAgentOverride", {"userAgent": agent})
        site.visit(slot(TITLE))
        if site.page.inner_text("b") != "Own":
            served.append(agent)
    assert (served, len(site.asked)) == (visitors, 2)
    assert "crawler" in site.warnings[-1]


@pytest.mark.parametrize("is_early", [True, False], ids=["before the answer", "after it"])
def test_a_cloned_slide_shares_its_decision(site, is_early):
    site.held = [] if is_early else None
    slides = f"<li style='margin-top: 900px'>{LINK}</li>" * 3
    site.visit(f"<ul data-kaireon-list=m><template></template>{slides}</ul>", wait=not is_early)
    site.page.evaluate("""() => {
        const list = document.querySelector("ul");
        for (const slide of [...list.children].slice(-2)) list.prepend(slide.cloneNode(true));
        list.children[1].style.marginTop = 0;
    }""")
    if is_early:
        site.until(lambda: site.held)
        site.decide(site.held[0])
    expect(site.page.get_by_role("link")).to_have_text(["Offer m.2", "Offer m.1", "Offer m.2"])
    site.until(lambda: site.sent("impression") == ["m.2"])
    site.page.evaluate("kaireon.fill()")
    site.page.get_by_role("link").first.click()
    assert site.sent("click") == ["m.2"]
    site.page.get_by_role("link").last.click()
    assert (site.sent("click"), [each["limit"] for each in site.asked]) == (["m.2"], [3])


def test_a_reused_node_belongs_to_its_new_model(site):
    site.visit(f"<div data-kaireon=first>{LINK}</div>")
    host, link = site.page.locator("div"), site.page.get_by_role("link")
    host.evaluate("(host) => { host.dataset.kaireon = 'second'; kaireon.fill(); }")
    expect(link).to_have_text("Offer second")
    link.click()
    host.evaluate("(host) => host.dataset.kaireon = 'third'")
    expect(link).to_have_text("Offer third")
    host.evaluate("(host, link) => host.innerHTML = link", LINK)  # drawn again, for the same model
    expect(link).to_have_text("Offer third")

    for change in ("host.dataset.kaireon = 'refused'", "delete host.dataset.kaireon"):
        host.evaluate(f"(host) => {change}")
        expect(link).to_have_text("Own")
        expect(link).to_have_attribute("href", "#own")
        link.click()
    assert site.sent("click") == ["second"]
    assert [each["model"] for each in site.asked] == ["first", "second", "third"]


def test_a_late_answer_for_a_nodes_old_model_is_dropped(site):
    site.held = []
    site.visit(f"<div data-kaireon=first>{LINK}</div>", wait=False)
    site.page.evaluate("document.querySelector('div').dataset.kaireon = 'second'")
    site.until(lambda: len(site.held) == 2)
    for route in reversed(site.held):
        site.decide(route)
    site.page.get_by_text("Offer second").click()
    assert site.sent("click") == site.sent("impression") == ["second"]


@pytest.mark.parametrize("under", ["root", "root.host", ""])
def test_markup_in_a_shadow_tree_is_filled_and_reported(site, under):
    site.visit("<div></div>")
    site.page.evaluate(
        """(html) => {
            const root = document.querySelector("div").attachShadow({ mode: "open" });
            root.innerHTML = html;
            return kaireon.fill(UNDER);
        }""".replace("UNDER", under),
        slot(LINK),
    )
    site.page.get_by_text("Offer MODEL").click()
    assert site.sent("click") == ["MODEL"]


def test_the_offers_image_replaces_every_source_of_the_pages_own(site):
    image = "<img data-kaireon-src=image src=/own.png srcset='/own.png 1x' {}>"
    source = "<source srcset=/own.webp data-srcset=/own.webp>"
    site.visit(
        slot(
            f"<picture>{source}{image.format('')}</picture>{image.format('loading=lazy data-src=/own.png')}"
            f"<picture data-kaireon-src=image>{source}<img src=/own.png></picture>"
        )
    )
    all_offers = "[...document.images].every((image) => image.currentSrc.endsWith('/offer.png'))"
    site.page.wait_for_function(all_offers)
    lazy_loader = "(all) => all.forEach((each) => each.src = each.srcset = '/own.png')"
    site.page.locator("img, source").evaluate_all(lazy_loader)
    assert site.page.locator("[srcset], img:not([src='/offer.png'])").count() == 0
    site.page.wait_for_function(all_offers)


def test_the_page_keeps_its_nodes_and_the_offer_stays_in_place(site):
    own = "<script>nodes = [...part.childNodes]</script>"
    site.visit(
        slot(f"<a id=part href=#own data-kaireon-href=url data-kaireon-text=title>Hi<b>, guest</b></a>{own}")
    )
    link = site.page.get_by_role("link")
    for change in (
        "nodes[0].data = 'Hallo'",
        "part.removeChild(nodes[1])",  # as React does, which fails if the node is gone
        "part.insertBefore(document.createElement('i'), nodes[0]).append('New')",
        "part.href = '#other'",
        "part.textContent = 'Hej'",
    ):
        site.page.evaluate(change)
        assert (link.text_content(), link.get_attribute("href")) == ("Offer MODEL", "#offer")
    site.page.evaluate("delete part.parentNode.dataset.kaireon")
    assert (link.inner_text(), link.get_attribute("href")) == ("Hej", "#other")


def test_what_the_page_makes_of_the_offer_stays(site):
    shout = "addEventListener('kaireon:served', () => drawn.textContent = drawn.textContent.toUpperCase())"
    site.visit(slot(f"<b id=drawn data-kaireon-text=title></b>{LINK}{TITLE}<script>{shout}</script>"))
    site.page.evaluate("""() => {
        document.links[0].href += "?campaign=1";
        document.links[0].nextSibling.innerHTML = "<font style='vertical-align: inherit'>Angebot</font>";
    }""")
    assert site.page.inner_text("div") == "OFFER MODELOffer MODELAngebot"
    assert site.page.get_attribute("a", "href").endswith("#offer?campaign=1")


def test_a_page_that_insists_on_its_own_content_is_not_reported(site):
    insist = """<script>new MutationObserver(() => part.text === "Own" || (part.text = "Own"))
        .observe(part, { subtree: true, characterData: true, childList: true })</script>"""
    site.visit(slot("<a id=part href=#own data-kaireon-text=title>Own</a>") + insist)
    site.page.get_by_text("Own").click()
    assert site.sent("impression") == site.sent("click") == []
    assert "keeps overwriting" in site.warnings[0]


def test_a_part_that_cannot_be_written_is_named(site):
    parts = "<b data-kaireon-text=titel>Own</b><b data-kaireon-text=note></b><video data-kaireon-src=image>"
    site.visit(slot(parts))
    site.page.click("b")
    assert site.sent("click") == ["MODEL"]  # an arm may rightly stand for the page's own content
    assert site.warnings == [
        'Kaireon: Offer MODEL has no text at "titel", so your own stays.',
        "Kaireon: data-kaireon-src does nothing on <video>.",
    ]


def test_a_lists_heading_is_no_slot_and_unreadable_offers_allow_none(site):
    unreadable = slot(TITLE, """data-kaireon-offers="['a']" """)
    site.visit(f"<div data-kaireon-list=m><h3>Picks</h3>{LINK}{LINK}</div>{unreadable}")
    site.page.click("h3")
    assert site.page.locator("a, b").all_inner_texts() == ["Offer m.1", "Offer m.2", "Own"]
    assert (site.sent("click"), [each["limit"] for each in site.asked]) == ([], [2])


@pytest.mark.parametrize("fault", [503, 429, "offline"])
def test_a_click_outlasts_an_outage(site, fault):
    site.visit(slot(LINK))
    site.until(lambda: site.accepted)
    site.beacon_statuses = [fault]
    site.page.get_by_role("link").click()
    site.until(lambda: site.accepted == ["impression", "click"])
    assert site.sent("click") == ["MODEL"] * 2


def test_a_refused_report_is_not_sent_again(site):
    site.visit("")
    site.beacon_statuses = [403]
    assert site.page.evaluate("kaireon.report('id')") is False
    assert (site.sent("click"), site.warnings) == (
        ["id"],
        ["Kaireon: http://localhost answered with status 403."],
    )


def test_the_next_page_sends_a_click_that_was_not_confirmed(site):
    site.visit(slot(LINK))
    site.until(lambda: site.accepted)
    site.beacon_statuses = ["silence"]
    site.page.get_by_role("link").click()
    site.until(lambda: not site.beacon_statuses)
    site.visit("")
    site.until(lambda: site.accepted == ["impression", "click"])
    assert site.page.evaluate("sessionStorage.length") == 0


@pytest.mark.parametrize("loading", ["defer", "", "type=module"])
def test_two_tags_make_one_decision_for_each_element(site, loading):
    tags = "".join(tag(f"data-key={key} {loading}") for key in ("one", "one", "two"))
    site.visit(f"<p id=kaireon data-kaireon=one>{LINK}</p><p data-kaireon=two>{LINK}</p>", tags)
    for model in ("one", "two"):
        site.page.get_by_text(f"Offer {model}").click()
    assert site.sent("click") == site.sent("impression") == ["one", "two"]
    assert sorted(each["model"] for each in site.asked) == ["one", "two"]


@pytest.mark.parametrize("autos", [("data-auto=off", ""), ("", "data-auto=off")])
def test_one_tag_that_waits_for_consent_holds_back_the_other(site, autos):
    site.visit(slot(TITLE), "".join(tag(f"data-key=k defer {auto}") for auto in autos), wait=False)
    assert site.page.locator("[data-kaireon-request]").count() == 0


def test_an_import_needs_no_tag(site):
    start = "import '/kaireon.js'; kaireon.configure({ key: 'k', timeout: 30000 }); kaireon.fill()"
    site.visit(slot(TITLE), f"<script type=module>{start}</script>")
    assert site.page.inner_text("b") == "Offer MODEL"


@pytest.mark.parametrize("key", ["", "data-key=krn_…"])
def test_a_missing_key_is_named_and_can_follow(site, key):
    site.visit(slot(TITLE), tag(key))
    assert [warning.split(".")[0] for warning in site.warnings] == ["Kaireon: There is no key"]
    site.page.evaluate("kaireon.configure({ key: 'k' }), kaireon.fill()")
    assert site.page.inner_text("b") == "Offer MODEL"


def test_each_way_to_say_off_is_off(site):
    for off in ("off", "false", "False", "0", "no", "denied"):
        site.visit(slot(TITLE), tag(f"data-key=k data-auto={off} data-anonymous-id={off}"), wait=False)
        found = (
            "[kaireon.customerId(), localStorage.length, document.querySelector('[data-kaireon-request]')]"
        )
        assert site.page.evaluate(found) == [None, 0, None]
    assert set(site.warnings) == {'Kaireon: "denied" is neither on nor off, so it counts as off.'}


def test_an_id_that_waits_for_consent_lasts_until_consent_is_withdrawn(site):
    def id_after(consent):
        site.visit(slot(TITLE), tag("data-key=k data-anonymous-id=off"))
        changes = f"kaireon.configure({{ attributes: {{}} }}), kaireon.configure({json.dumps(consent)})"
        return site.page.evaluate(f"{changes}, kaireon.customerId()")

    first = id_after({"anonymousId": True})
    assert first.startswith("anon-")
    assert id_after({"anonymousId": True}) == first
    assert id_after({"anonymousId": False}) is None
    assert site.page.evaluate("localStorage.length") == 0
    assert [each["customerId"] for each in site.asked] == [None] * 3
