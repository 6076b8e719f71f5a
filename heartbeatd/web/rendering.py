"""Renders templates. Pages run no script and load nothing, since the style sheet is inline."""

import base64
import hashlib
from importlib.resources import files
from urllib.parse import quote, urlencode, urlsplit

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from heartbeatd.base.text import counted, dollars, relative, span
from heartbeatd.reports.rates import percent
from heartbeatd.web.request import RequestContext

_STYLE = files(__package__).joinpath("style.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own posts would name no origin
    "Server": "heartbeatd",
    "X-Content-Type-Options": "nosniff",
}
VERDICTS = {
    "woke": "Woke",
    "rule": "Woke by rule",
    "triage": "Woke by triage",
    "fail_open": "Woke on doubt",
    "sleep": "Slept",
    "audit": "Slept, for review",
    "ignore": "Ignored",
}


def web_host(url: str) -> str:
    """Return a URL's host, or an empty string if the URL is not safe to link to."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return (parts.hostname or "") if url.lower().startswith(("http://", "https://")) else ""


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "counted": counted,
    "dollars": dollars,
    "number": "{:,}".format,
    "percent": percent,
    "relative": relative,
    "span": span,
    "web_host": web_host,
}
_templates.globals |= {"style": Markup(_STYLE), "verdicts": VERDICTS}
for _name in _templates.list_templates():  # now, while the package is imported off the event loop
    _templates.get_template(_name)


def page(context: RequestContext, template: str, *, code: int = 200, **values: object) -> web.Response:
    seat = values.setdefault("seat", None)

    def link(path: str = "", **query: object) -> str:
        """Build a link that keeps the chosen seat."""
        kept = urlencode({name: value for name, value in ({"seat": seat} | query).items() if value})
        return f"{context.root}{quote(path)}{kept and f'?{kept}'}"

    seats = sorted({source.seat for source in context.config.sources.values()})
    html = _templates.get_template(f"{template}.html").render(
        values, link=link, now=context.now, path=context.path, seats=seats if len(seats) > 1 else []
    )
    return web.Response(status=code, text=html, content_type="text/html")
