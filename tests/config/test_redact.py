import tomllib

import pytest

from heartbeatd.config.redact import redacted

COMMAND, HTTP = ('[sources.s]\nkind = "command"\n', '[sources.s]\nkind = "http"\n')
OTHER = '[sources.s]\nkind = "third-party"\n'


@pytest.mark.parametrize(
    "text",
    [
        COMMAND + 'command = ["mysql", "-pPRIVATE"]',
        COMMAND + 'command = "redis-cli -a PRIVATE"',
        COMMAND + 'command = ["curl", "-H", "Cookie: s=PRIVATE", "--user=me:PRIVATE"]',
        COMMAND + 'command = ["KEY=PRIVATE report"]',
        COMMAND + 'env = { file = "PRIVATE" }',
        HTTP + 'json = { k = "PRIVATE", PRIVATE = 1 }',
        HTTP + 'json = { file = "PRIVATE" }',
        HTTP + 'url = "https://me:PRIVATE@acme.example/PRIVATE?q=PRIVATE#PRIVATE"',
        HTTP + 'headers = { Accept = "PRIVATE" }',
        HTTP + 'notify.urls = ["ntfy://PRIVATE"]',
        OTHER + 'id = "PRIVATE"\npath = ["PRIVATE"]\nagent_key = { a = "PRIVATE" }\ndaemon.keep = "PRIVATE"',
        OTHER + "pin = 4711",
        '[sources.s]\nkind = "sql"\nquery = "SELECT dblink(\'password=PRIVATE\')"',
        '[seats.sales.agent]\nurl = "https://PRIVATE.example"\ncommand = "PRIVATE"\napi_key = "PRIVATE"',
        "[daemon] # PRIVATE",
    ],
)
def test_what_is_not_known_to_be_safe_is_hidden(text):
    shown = redacted(text.encode(), ())
    assert "PRIVATE" not in shown and "4711" not in shown


def test_what_is_known_to_be_safe_is_shown():
    text = """
        include = ["seats/*.toml"]
        daemon = { listen = 8787, public_url = "https://acme.example" }
        prices.local = { input = 1, output = 2 }
        seats.sales = { rules.vips = ["*@acme.example"], notify.urls = [{ env = "NTFY" }] }
        agent = { kind = "anthropic", api_key = { file = "key" }, keep_warm = false }
        sources.disk = { kind = "command", command = ["df"], id = "name", env.A = { env = "B" } }
    """
    assert tomllib.loads(redacted(text.encode(), ())) == tomllib.loads(text)
