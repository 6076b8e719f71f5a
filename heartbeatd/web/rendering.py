"""Renders templates. Pages run no script and load nothing, since the style sheet is inline."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import get_args
from urllib.parse import quote, urlencode, urlsplit

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from heartbeatd.actions import PASS_EVERY_MUTE
from heartbeatd.base.text import counted, dollars, relative, span
from heartbeatd.reports import figures
from heartbeatd.reports.rates import percent
from heartbeatd.store.browse import Became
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
    "sleep": "Slept, all",
    "audit": "Slept, picked for review",
    "ignore": "Ignored",
}
OUTCOMES = {name: name.replace("_", " ").capitalize() for name in get_args(Became)}


def with_code(text: str) -> Markup:
    """Escape a message, and show what it has in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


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
    "code": with_code,
    "counted": counted,
    "dollars": dollars,
    "number": "{:,}".format,
    "percent": percent,
    "relative": relative,
    "span": span,
    "web_host": web_host,
}
_templates.globals |= {
    "style": Markup(_STYLE),
    "verdicts": VERDICTS,
    "outcomes": OUTCOMES,
    "figures": figures,
    "PASS_EVERY_MUTE": PASS_EVERY_MUTE,
}
for _name in _templates.list_templates():  # now, while the package is imported off the event loop
    _templates.get_template(_name)


def page(context: RequestContext, template: str, *, code: int = 200, **values: object) -> web.Response:
    values.setdefault("seat", context.seat)

    # A refusal may be of the seat or the period, so its links drop them.
    view = context.view if code == 200 else {}

    def link(path: str = "", **query: object) -> str:
        """Build a link that keeps the chosen seat and period."""
        kept = urlencode({name: value for name, value in (view | query).items() if value})
        return f"{context.root}{quote(path)}{kept and f'?{kept}'}"

    seats = sorted({source.seat for source in context.config.sources.values()})
    html = _templates.get_template(f"{template}.html").render(
        values,
        link=link,
        now=context.now,
        path=context.path,
        query=context.request.query,
        seats=seats if len(seats) > 1 else [],
    )
    return web.Response(status=code, text=html, content_type="text/html")
