import gzip

import pytest
import requests

from heartbeatd.base.errors import Failure, NeedsOperator, Transient
from heartbeatd.base.secrets import Secret
from heartbeatd.base.units import MIB
from heartbeatd.notify import replies
from heartbeatd.notify.send import Rejected, Unconfirmed, open_target, send
from tests.fakes.server import LOGIN_PAGE, RESET, Response

HTML = {"Content-Type": "text/html"}


@pytest.fixture(autouse=True, scope="module")
def apprise_loaded():
    """Its plugins would count towards the memory of the first test."""
    open_target(Secret("literal", "json://127.0.0.1:1"))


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
        (LOGIN_PAGE, Unconfirmed, "login page"),
        (Response(gzip.compress(b"<html>"), 200, HTML | {"Content-Encoding": "gzip"}), Unconfirmed, "page"),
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


async def test_a_part_of_a_long_message_that_fails_is_sent_again_alone(phone):
    phone.faults += [None, Response("busy", 503)]
    markers = [f"marker-{number}" for number in range(8)]
    await send(
        Secret("literal", f"{phone.apprise_url}?wait=0.01"), "title", ("\n" + "words " * 2000).join(markers)
    )
    assert len(phone.requests) > len(phone.messages) > 2
    assert list(map(phone.times_told, markers)) == [1] * 8


async def test_a_long_message_that_goes_in_one_piece_is_not_repeated_at_once(phone):
    phone.outage = Response("slow down", 429, {"Retry-After": "60"})
    with pytest.raises(Transient):
        await send(Secret("literal", f"{phone.apprise_url}?overflow=truncate"), "title", "words " * 10_000)
    assert len(phone.requests) == 1


async def test_a_huge_reply_counts_by_its_status_also_behind_a_redirect(phone, flood, little_memory):
    with little_memory():
        await tell(flood())
        await tell(flood(307, {"Location": flood()}))
        await tell(flood(307, {"Location": flood(307, {"Location": flood(307, {"Location": phone.url})})}))
        assert "HTTP 500" in str(await failure(flood(500)))
    assert phone.times_told("title") == 1


async def test_each_of_several_urls_in_one_secret_is_bounded(phone, flood, little_memory):
    with little_memory():
        await tell(f"{flood()}/a, {phone.url}/b")
    assert phone.times_told("title") == 1


@pytest.mark.parametrize("limits", [{}, {"_SECONDS": 0, "_MAX_BYTES": 2**40}], ids=["size", "time"])
async def test_a_cut_reply_that_apprise_needed_to_read_is_unconfirmed(flood, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(replies, name, value)
    url = flood().replace("//", "//dummy:dummy@")
    assert type(await failure(f"{url}/dummy-room", "matrix")) is Unconfirmed


def test_a_service_that_streams_its_reply_still_gets_it(phone):
    phone.outage = Response("ok")
    with replies.watching_replies(), requests.get(phone.url, stream=True, timeout=60) as reply:
        assert b"".join(reply.iter_content()) == b"ok"


async def test_other_users_of_requests_get_their_replies_whole(phone):
    await tell(phone.apprise_url)
    phone.outage = Response(b"<html>" + bytes(5 * MIB), headers=HTML)
    with requests.get(phone.url, stream=True, timeout=60) as reply:  # noqa: ASYNC210
        assert reply.raw.read() == phone.outage.body
