import pytest

from heartbeatd.base.errors import Transient
from heartbeatd.notify.ping import send_ping
from tests.fakes.server import RESET, Response


async def test_a_huge_reply_counts_by_its_status_also_behind_a_redirect(phone, flood, little_memory):
    phone.outage = Response("OK")
    await send_ping(phone.url)  # its imports are not measured
    with little_memory():
        await send_ping(flood())
        await send_ping(flood(302, {"Location": flood()}))
        await send_ping(flood(302, {"Location": phone.url}))
        with pytest.raises(Transient, match="HTTP 500"):
            await send_ping(flood(500))
    assert len(phone.requests) == 2


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (Response("OK (not found)"), "did not count"),
        (Response("no", 404), "HTTP 404"),
        (Response("", 302, {"Location": "/dummy-again"}), "redirects"),
        (RESET, "could not be reached"),
    ],
)
async def test_a_ping_that_did_not_count_is_a_failure(phone, fault, says):
    phone.outage = fault
    with pytest.raises(Transient, match=says) as raised:
        await send_ping(f"{phone.url}/dummy-check")
    assert "dummy" not in str(raised.value)


@pytest.mark.parametrize("url", ["127.0.0.1/dummy", "http://127.0.0.1:port", "http://127.0.0.1:99999"])
async def test_a_mistyped_url_is_a_failure_and_no_crash(url):
    with pytest.raises(Transient, match="check it"):
        await send_ping(url)
