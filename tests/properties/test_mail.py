from email.message import EmailMessage
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from heartbeatd.mail import read_mail
from tests.properties.seeded import examples

SAMPLES = [path.read_bytes() for path in sorted((Path(__file__).parents[2] / "examples/mail").iterdir())]
HEADERS = "From To Subject Date Content-Type Content-Transfer-Encoding Content-Disposition References"
PIECES = [
    *(f"\n{name}: ".encode() for name in [*HEADERS.split(), "Authentication-Results"]),
    *b"multipart/mixed;boundary=b message/rfc822 text/html text/calendar base64 quoted-printable".split(),
    *b';charset= utf-16 idna ;filename*= =?utf-8?b? =?x?q? ?= <a@b> <div> <!-- &#xD800; " ( < , : @'.split(),
    *(b"\n", b"\n\n", b"\n--b\n", b"\n> ", b"\r", b"\0", b"\xff"),
]
scraps = st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=25).map(b"".join)
words = st.lists(st.text("abzäßж日本é", min_size=1, max_size=12), min_size=1, max_size=20).map(" ".join)


@examples(300)
@given(st.sampled_from([b"", *SAMPLES]), st.integers(0, 400), scraps)
def test_any_damage_is_read_without_a_bug(sample, place, scrap):
    item = read_mail(sample[:place] + scrap + sample[place:], id="1")
    assert "not read as mail" not in item.degraded
    assert "\n" not in item.subject + item.sender


@examples(100)
@given(
    words,
    st.sampled_from(["utf-8", "gb18030"]),
    st.sampled_from(["base64", "quoted-printable"]),
    st.booleans(),
)
def test_well_formed_mail_keeps_its_words(text, charset, encoding, html):
    message = EmailMessage()
    message["From"], message["Subject"] = "Boss <boss@acme.example>", text[:20].strip()
    body = f"<p>{text}</p>" if html else text
    message.set_content(body, subtype="html" if html else "plain", charset=charset, cte=encoding)
    item = read_mail(bytes(message), id="1")
    assert (item.sender, item.subject, item.text) == ("boss@acme.example", text[:20].strip(), text)
    assert not item.degraded


@examples(100)
@given(st.text(st.characters(codec="ascii", min_codepoint=32, exclude_characters='"\\'), max_size=10))
def test_a_display_name_is_never_the_sender(padding):
    raw = f'From: "{padding}<boss@acme.example>{padding}" <stranger@else.example>\n\nHello'
    assert read_mail(raw.encode(), id="1").sender == "stranger@else.example"


LINES = [
    *("", "", "Yes.", "Why?", "It says:", "> old", ">", "> From: a@b.example", "-- ", "hallway"),
    *("On 3 May 2027 at 10:12, A <a@b.example> wrote:", "-----Original Message-----", "> " + "long " * 14),
    "From: a@b.example\nSent: 3 May 2027\nTo: B\nSubject: s",
]


@examples(300)
@given(st.lists(st.sampled_from(LINES), max_size=14).map("\n".join))
def test_every_word_of_a_reply_is_in_its_text_or_its_history(body):
    item = read_mail(f"Subject: Re: s\nIn-Reply-To: <1@a>\n\n{body}".encode(), id="1")
    assert sorted(f"{item.text} {item.quoted}".split()) == sorted(body.split())
    assert item.text or not item.quoted
