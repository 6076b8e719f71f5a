"""History is cut; what the sender wrote or forwarded is not."""

import pytest

from heartbeatd.mail import cut_quoted

OUTLOOK = "From: Owner\nSent: Monday, 3 May 2027 10:12\nTo: Colleague\nSubject: Plans\n\nold"


@pytest.mark.parametrize(
    "history",
    [
        "On Mon, 3 May 2027 at 10:12, Owner <o@acme.example> wrote:\n> old\n>> older",
        "On Mon, 3 May 2027 at 10:12, Owner\n<o@acme.example>\nwrote:\n\n> old\n\n> older",
        "> On 3 May 2027, at 10:12, Owner wrote:\n>\n> old",
        "Owner wrote:\n> old",
        "Am 03.05.2027 um 10:12 schrieb Owner:\n> old",
        '03.05.2027 10:12 пользователь "Owner" <\no@acme.example> написал:\n\n> old',
        '03.05.2027, 10:12, "Owner" <o@acme.example>:\n> old',
        f"-----Original Message-----\n{OUTLOOK}",
        f"________________________________\n{OUTLOOK}",
        f"{OUTLOOK}\n\n---------- Forwarded message ---------\nolder",
        "----- Original Message -----\nFrom: Owner\nSent: Monday\nSubject: Plans\n\n> old",
        "Von: Owner\nGesendet: Montag\nAn: Kollege\nBetreff: Plans\n\nold",
    ],
)
@pytest.mark.parametrize("subject", [None, "Re: Plans", "[team] AW: Fwd: Plans"])
def test_history_is_cut(history, subject):
    assert cut_quoted(f"Yes, Thursday.\n\n{history}", subject=subject) == "Yes, Thursday."


@pytest.mark.parametrize(
    "text",
    [
        f"FYI\n\n---------- Forwarded message ---------\n{OUTLOOK}\n\nOn Monday, Owner wrote:\n> older",
        "FYI\n\nBegin forwarded message:\n\n> From: Customer\n> It is down.",
        "FYI\n\n> Begin forwarded message:\n>\n> It is down.",
        f"Ouch.\n\n--- begin forwarded text\n\n{OUTLOOK}",
        f"This one gets through:\n\n{OUTLOOK}",
        f"It bounced.\n\nX-Mailer: test\n{OUTLOOK}",
        f"My answers are below, in red.\n\n{OUTLOOK}",
        f"Hi Owner,\n\n{OUTLOOK}\nanswer",
        "On Monday, Owner wrote:\n> nothing but a quote",
        f"{OUTLOOK}",
        "Your trip\nFrom: Berlin\nTo: Paris\nDate: 3 May",
        ">From now on, use the side door.",
        "",
    ],
)
@pytest.mark.parametrize("subject", [None, "Re: Plans"])
def test_in_doubt_text_is_kept(text, subject):
    assert cut_quoted(text, subject=subject) == text


@pytest.mark.parametrize("subject", ["FW: Plans", "[team] Fwd: Re: Plans", "Plans (fwd)", "Have a look"])
def test_the_subject_tells_an_outlook_forward_from_a_reply(subject):
    text = f"FYI\n\n-----Original Message-----\n{OUTLOOK}"
    assert cut_quoted(text, subject=subject, in_reply=True) == text


@pytest.mark.parametrize("lead", ["It fails with", "The customer wrote:", "The customer said at 10:30:"])
def test_a_quote_in_a_first_message_is_content(lead):
    text = f"Can you help?\n{lead}\n> the site is down"
    assert cut_quoted(text, subject="Help") == text


def test_a_quote_that_is_attributed_to_nobody_is_kept():
    assert cut_quoted("Yes.\n\n> pasted", subject="Plans", in_reply=True) == "Yes.\n\n> pasted"


def test_inline_answers_keep_their_questions():
    text = "On Monday, Owner wrote:\n> 1\n> 2\n> 3\n> Thursday?\nNo.\n> Friday?\nYes.\n> Regards\n-- \nDesk"
    assert cut_quoted(text) == "> 2\n> 3\n> Thursday?\nNo.\n> Friday?\nYes.\n-- \nDesk"


@pytest.mark.parametrize("lead", ["On Monday, Owner wrote:", "-----Original Message-----\nFrom: Owner\n"])
def test_an_answer_under_the_quote_is_kept(lead):
    assert cut_quoted(f"{lead}\n> old\n\nYes.") == "Yes."


def test_a_line_that_starts_like_an_attribution_is_kept():
    assert cut_quoted("On Friday at 10:00 we sign.\nOwner wrote:\n> old") == "On Friday at 10:00 we sign."
