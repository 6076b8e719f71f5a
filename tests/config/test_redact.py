import pytest

from heartbeatd.config.redact import redacted


@pytest.mark.parametrize(
    "command",
    [
        '["backup", "--pass", "dummy-private", "--keyboard", "shown"]',
        '["backup", "--api-key=dummy-private", "shown"]',
        '"BORG_PASSPHRASE=dummy-private borg shown"',
        '"STRIPE_KEY=dummy-private ./report shown"',
    ],
)
def test_a_secret_inside_a_command_is_hidden(command):
    shown = redacted(f"command = {command}".encode(), ())
    assert ["dummy-private" in shown, "shown" in shown] == [False, True]
