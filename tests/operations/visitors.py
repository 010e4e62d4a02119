"""A browser's part in logging in, over real HTTP."""

from http.cookies import SimpleCookie
from urllib.parse import urlencode

import urllib3

from tests.servers import PASSWORD


class Visitor:
    def __init__(self, headers=None):
        self.headers, self.cookies = headers or {}, SimpleCookie()

    def send(self, url, form=None):
        cookies = "; ".join(f"{name}={cookie.value}" for name, cookie in self.cookies.items())
        headers = {**self.headers, "Cookie": cookies, "Content-Type": "application/x-www-form-urlencoded"}
        method, body = ("POST", urlencode(form)) if form else ("GET", None)
        reply = urllib3.request(method, url, body=body, headers=headers, retries=False, timeout=60)
        for cookie in reply.headers.getlist("Set-Cookie"):
            self.cookies.load(cookie)
        return reply

    def log_in(self, url, password=PASSWORD):
        self.send(f"{url}/accounts/login/")
        token = self.cookies["csrftoken"].value
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": token}
        return self.send(f"{url}/accounts/login/", form)
