import pytest

from heartbeatd.base.errors import Failure, NeedsOperator, Transient
from heartbeatd.base.secrets import Secret
from heartbeatd.notify.send import Rejected, Unconfirmed, send
from tests.fakes.server import LOGIN_PAGE, RESET, Response

HTML = {"Content-Type": "text/html"}


async def tell(url, scheme="json"):
    await send(Secret("literal", url.replace("http://", f"{scheme}://")), "title", "body")


async def failure(url, scheme="json"):
    with pytest.raises(Failure) as raised:
        await tell(url, scheme)
    assert "dummy" not in str(raised.value)
    return raised.value


@pytest.mark.parametrize(
    ("fault", "kind", "says"),
    [
        (Response("", 302, {"Location": "/login"}), Unconfirmed, "login page"),
        (Response("no", 401), NeedsOperator, "401"),
        (Response("no", 413), Rejected, "413"),
        (Response(LOGIN_PAGE.body, 503, HTML), Transient, "503"),
        (Response("o", headers={"Content-Length": "2", "Connection": "close"}), Transient, "network"),
        (Response("not gzip", headers={"Content-Encoding": "gzip"}), Transient, "network"),
        (RESET, Transient, "network"),
    ],
)
async def test_a_fault_is_classified(phone, fault, kind, says):
    phone.outage = fault
    raised = await failure(phone.apprise_url)
    assert type(raised) is kind and says in str(raised)


async def test_a_plain_ok_labelled_html_is_a_delivery(phone):
    phone.outage = Response("ok", headers=HTML)
    await tell(phone.apprise_url)
    assert len(phone.requests) == 1


async def test_a_long_message_that_goes_in_one_piece_is_not_repeated_at_once(phone):
    phone.outage = Response("slow down", 429, {"Retry-After": "60"})
    with pytest.raises(Transient):
        await send(Secret("literal", f"{phone.apprise_url}?overflow=truncate"), "title", "words " * 10_000)
    assert len(phone.requests) == 1


@pytest.mark.parametrize("scheme", ["json", "form", "ntfy"])
async def test_a_redirect_to_a_login_page_is_not_a_delivery(phone, scheme):
    phone.faults += [Response("", 302, {"Location": "/login"}), LOGIN_PAGE]
    assert type(await failure(f"{phone.url}/topic", scheme)) is Unconfirmed
    assert len(phone.requests) == 1


async def test_a_url_can_ask_for_redirects_to_be_followed(phone):
    phone.faults += [Response("", 307, {"Location": "/moved"})]
    await tell(f"{phone.apprise_url}?redirect=yes")
    assert phone.times_told("title") == 1
