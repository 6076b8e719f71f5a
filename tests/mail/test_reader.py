"""Whole messages, as clients write them and as nobody should."""

import base64
import random
import subprocess
import sys
from dataclasses import astuple
from datetime import UTC, datetime
from email.message import EmailMessage
from pathlib import Path

import pytest

from heartbeatd.mail import read_mail
from tests.mail.hostile import PAST_A_LIMIT, WITHIN_LIMITS, multipart

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "mail").glob("[1-8]-*.eml"))
INVITATION = "BEGIN:VCALENDAR\nMETHOD:REQUEST\nBEGIN:VEVENT\nSUMMARY:Budget\\, sec\n ond try\nEND:VEVENT\n"


def read(raw):
    item = read_mail(raw.encode() if isinstance(raw, str) else bytes(raw), id="1")
    "".join(field for field in (*astuple(item), *item.attachments) if isinstance(field, str)).encode()
    assert not item.degraded.startswith("not read as mail")
    return item


def message(text="text", **headers):
    made = EmailMessage()
    for name, value in headers.items():
        made[name.replace("_", "-")] = value
    made.set_content(text)
    return made


def test_the_examples_show_what_they_are_meant_to():
    boss, alert, question, forward, forged, newsletter, post, offer = (read(p.read_bytes()) for p in EXAMPLES)
    assert (boss.sender, boss.unverified, boss.to_me) == ("boss@acme.example", False, True)
    assert (forged.sender, forged.unverified) == ("boss@acme.example", True)
    assert alert.bulk and "outage" in alert.text
    assert question.text == "Thursday suits us. Shall I tell the customer, or will you?"
    assert "sign the renewal" in forward.text
    assert newsletter.bulk and "five ways to tidy" in newsletter.text
    assert post.bulk and "illegal" in post.text
    assert offer.sender == "deals@shop.example"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_a_saved_message_reads_like_a_clean_one(path):
    raw = path.read_bytes()
    separator = b"From a@acme.example Mon May  3 10:12:00 2027\n"
    saved = raw.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + raw, b"\n" + raw, separator + raw
    assert {read(variant) for variant in saved} == {read(raw)}


@pytest.mark.parametrize(
    ("headers", "body", "text"),
    [
        ("", "café".encode(), "café"),
        ("Content-Type: text/plain; charset=us-ascii", "café".encode(), "café"),
        ("Content-Type: text/plain; charset=iso-8859-1", b"\x805", "€5"),
        ("Content-Type: TEXT/PLAIN; charset=ks_c_5601-1987", "안녕".encode("cp949"), "안녕"),
        ("Content-Type: text/plain; charset=iso-2022-jp", "至急".encode("iso-2022-jp"), "至急"),
        ("Content-Type: text/plain; charset=unknown-8bit", "café".encode(), "café"),
        ("Content-Type: text/plain; charset=windows-874", "ด่วน".encode("cp874"), "ด่วน"),
        ("", "Счёт не оплачен".encode("koi8-r"), "Счёт не оплачен"),
        ("Content-Transfer-Encoding: Base64; ", b"aGVsbG8", "hello"),
        ("Content-Transfer-Encoding: quoted printable", b"ur=\ngent", "urgent"),
        ("Content-Type: text/plain; format=flowed; delsp=yes", b"ur \ngent  \nnow\nend", "urgent now\nend"),
        ("Content-Type: text/html\n charset=utf-8", b"<p>hello", "hello"),
        ("Content-Type: text/enriched", b"hello", "hello"),
        ("Content-Disposition: attachment; filename=note.txt", b"hello", "hello"),
        ("Content-Type: text/calendar", INVITATION.encode(), "Invitation: Budget, second try"),
    ],
)
def test_bodies(headers, body, text):
    item = read(f"Subject: s\n{headers}".strip().encode() + b"\n\n" + body)
    assert (item.text, item.degraded) == (text, "")


@pytest.mark.parametrize(
    ("raw", "flaw"),
    [
        (b"Content-Type: text/plain; charset=utf-8\n\nneedle \xe9", "characters"),
        ("Subject: =?utf-8?q?=E9?=\n\nneedle", "characters"),
        ("Content-Type: multipart/mixed; boundary=absent\n\nneedle", "parts"),
        ("Subject: s\nnot a header\n\nneedle", "headers"),
        ("only a needle", "headers"),
        (multipart(b"Content-Type: application/pgp-encrypted\n\nVersion: 1"), "encrypted"),
    ],
)
def test_a_malformed_message_keeps_its_text_and_names_the_flaw(raw, flaw):
    item = read(raw)
    assert "needle" in item.text
    assert flaw in item.degraded


@pytest.mark.parametrize(
    ("header", "subject"),
    [
        ("=?utf-8?b?Q2Fm?=\n =?utf-8?q?=C3=A9?= open", "Café open"),
        ("Café\n\topen", "Café open"),
        ("=?utf-8?q?two=0Alines=1B=00?=", "two lines"),
        ("=?no-such?q?word?=", "word"),
        ("=?utf-8?b?0KHRgNC+0Q==?= =?UTF-8?Q?=87=D0=BD=D0=BE?=", "Срочно"),
        ("=?iso-2022-jp?B?GyRCO2obKEI=?=\n =?iso-2022-jp?B?GyRCNV4bKEI=?=", "至急"),
        ("Re: =?latin1?q?=805_or?= =?koi8-r*ru?q?_=E4=C1?= é", "Re: €5 or Да é"),
    ],
)
def test_subjects(header, subject):
    assert read(f"Subject: {header}\n\ntext").subject == subject


@pytest.mark.parametrize(
    ("subject", "written_in", "body_in"),
    [
        ("Termin płatności", "iso-8859-2", "iso-8859-2"),
        ("Ödeme şimdi", "iso-8859-9", "iso-8859-9"),
        ("Facture échue", "cp1252", "ascii"),
        ("Facture échue", "utf-8", "ascii"),
    ],
)
def test_raw_bytes_in_a_header_are_read_like_those_in_the_body(subject, written_in, body_in):
    label = "iso-8859-1" if body_in == "ascii" else body_in
    head = f"Subject: {subject}\nContent-Type: text/plain; charset={label}\n\n".encode(written_in)
    assert read(head + subject.encode(body_in, "ignore")).subject == subject


@pytest.mark.parametrize(
    "top",
    ["X-Note: one\r\ntwo\r\nthree", ">From somebody", "X-Spaced : one", "To: a@acme.example,\r\nb@c.example"],
)
def test_a_stray_line_hides_no_header(top):
    item = read(f"{top}\r\nFrom: boss@acme.example\r\nSubject: Keys\r\n\r\ntext")
    assert (item.sender, item.subject, item.text) == ("boss@acme.example", "Keys", "text")


def test_a_body_with_no_blank_line_above_it_is_no_header():
    assert read("Subject: s\nCall me\nPhone: 5\n\nBye").text == "Call me\nPhone: 5\n\nBye"


@pytest.mark.parametrize(
    ("plain", "text"),
    [
        ("Your *card* failed.\nhttps://shop.example", "Your *card* failed.\nhttps://shop.example"),
        ("", "Your card failed."),
        ("Your card", "Your card failed."),
        ("Terms apply. " * 90, "Your card failed.\n\n" + ("Terms apply. " * 90).strip()),
    ],
)
def test_html_is_read_if_it_says_more_and_plain_text_is_not_lost(plain, text):
    mail = message(plain)
    mail.add_alternative("<p>Your <b>card</b> failed.", "html")
    assert read(mail).text == text


def test_colour_codes_in_a_jobs_output_leave_its_words_whole():
    assert read("Subject: cron\n\n\x1b[1;31mFAILED\x1b[0m\x1b[K: backup").text == "FAILED: backup"


def test_history_is_cut_from_html():
    html = "Yes.<div>On Monday, Owner wrote:<blockquote><p>urgent</p><p>old</p></blockquote></div>"
    assert read(f"Subject: Re: s\nContent-Type: text/html\n\n{html}").text == "Yes."


def test_attachments_are_named_and_text_around_them_is_read():
    item = read(
        multipart(
            b"Content-Type: image/png\n\nx",
            b"\nmore text",
            b"Content-Disposition: attachment; filename*=utf-8''caf%C3%A9.txt\n\nhidden",
            b'Content-Type: application/pdf; name="=?utf-8?q?=E2=82=AC.pdf?="\n\nx',
            'Content-Type: text/plain; name="naïve notes.txt"\n\nhidden'.encode(),
            b"Content-Type: application/pgp-signature; name=signature.asc\n\nx",
        )
    )
    assert item.text == "needle\n\nmore text"
    assert item.attachments == ("unnamed image/png", "café.txt", "€.pdf", "naïve notes.txt")


def test_a_large_attachment_is_not_a_flaw():
    data = base64.encodebytes(bytes(5_000_000))
    item = read(multipart(b"Content-Type: image/png; name=a\nContent-Transfer-Encoding: base64\n\n" + data))
    assert (item.text, item.attachments, item.degraded) == ("needle", ("a",), "")


def test_an_attached_message_is_content_even_under_history():
    mail = message("Here it is.\n\n-----Original Message-----\nold", Subject="Re: s", From="a@acme.example")
    mail.add_attachment(message("Sign by Friday.", From="boss@acme.example", Subject="Lease", List_Id="<x>"))
    item = read(mail)
    heading = "--- Attached message ---\nFrom: boss@acme.example\nSubject: Lease"
    assert item.text == f"Here it is.\n\n{heading}\n\nSign by Friday."
    assert (item.sender, item.bulk) == ("a@acme.example", False)


@pytest.mark.parametrize(
    ("header", "bulk"),
    [
        ("List-Id: <a.example>", True),
        ("list-unsubscribe: <https://a.example>", True),
        ("Precedence: Bulk", True),
        ("Auto-Submitted: auto-replied", True),
        ("Auto-Submitted: no", False),
        ("Precedence: first-class", False),
        ("Auto-Submitted: auto-replied\nX-Failed-Recipients: a@acme.example", False),
        ("Auto-Submitted: auto-replied\nFrom: MAILER-DAEMON@acme.example", False),
    ],
)
def test_bulk(header, bulk):
    assert read(f"{header}\n\ntext").bulk is bulk


def test_a_bounce_is_not_bulk_and_says_what_failed():
    status = b"Reporting-MTA: dns; mx\n\nFinal-Recipient: rfc822; b@acme.example\nAction: failed"
    raw = multipart(
        b"Content-Type: message/delivery-status\n\n" + status,
        b"Content-Type: message/rfc822\n\nSubject: Offer\n\nmy own words",
    )
    item = read(b"Auto-Submitted: auto-replied\n" + raw)
    assert not item.bulk
    assert "b@acme.example\nAction: failed" in item.text
    assert item.text.endswith("Subject: Offer")


@pytest.mark.parametrize(
    ("headers", "body", "bounce"),
    [
        ("From: Postmaster@mx.example", "Nicht zustellbar.", True),
        ("From: <MAILER-DAEMON>", "Non remis.", True),
        ("From: Mail Delivery System <no-reply@mx.example>", "Sorry.", True),
        ("From: robot@mx.example\nReturn-Path: <>", "552 5.2.2 full", True),
        ("From: robot@mx.example\nContent-Type: message/global-delivery-status", "Action: failed", True),
        ("From: robot@mx.example\nContent-Type: message/delivery-status", "Action: delivered", False),
        ("From: ana@acme.example\nReturn-Path: <>\nAuto-Submitted: auto-replied", "I am away.", False),
        ("From: postmaster@shop.example\nList-Unsubscribe: <https://shop.example>", "Sale", False),
        ("From: ana@acme.example", "Why do I get 550 5.1.1?", False),
    ],
)
def test_bounces(headers, body, bounce):
    item = read(f"{headers}\nPrecedence: bulk\n\n{body}")
    assert item.bounce is bounce
    assert not (item.bounce and item.bulk)
    assert body in item.text


def test_a_reason_after_a_reports_fields_is_kept():
    raw = multipart(b"Content-Type: message/delivery-status\n\nAction: failed\nStatus: 5.2.2\nOver quota.")
    assert read(raw).text.endswith("Status: 5.2.2\nOver quota.")


@pytest.mark.parametrize(
    ("method", "start", "lines"),
    [
        (
            "REQUEST",
            ";TZID=Asia/Tokyo:20270503T091500",
            "Invitation: Audit\nStarts: Mon 2027-05-03 09:15 Asia/Tokyo",
        ),
        ("CANCEL", ":20270503T091500Z", "Cancelled: Audit\nStarts: Mon 2027-05-03 09:15 UTC"),
        ("PUBLISH", ";VALUE=DATE:20270503", "Event: Audit\nStarts: Mon 2027-05-03"),
        ("REQUEST", ":soon", "Invitation: Audit\nStarts: soon"),
    ],
)
def test_an_invitation_opens_with_its_time_and_place(method, start, lines):
    zone = "BEGIN:VTIMEZONE\nBEGIN:STANDARD\nDTSTART:16010101T020000\nEND:STANDARD\nEND:VTIMEZONE"
    event = f"SUMMARY:Audit\nDTSTART{start}\nLOCATION:Hall\\, east\nBEGIN:VALARM\nSUMMARY:Ring\nEND:VALARM"
    ics = f"BEGIN:VCALENDAR\nMETHOD:{method}\n{zone}\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR"
    mail = message("Do come.")
    mail.add_alternative(ics, "calendar")
    mail.add_attachment(ics.encode(), "application", "octet-stream", filename="invite.ics")
    item = read(mail)
    assert (item.text, item.attachments) == (f"{lines}\nPlace: Hall, east\n\nDo come.", ("invite.ics",))


@pytest.mark.parametrize(("method", "bulk"), [("REQUEST", False), ("CANCEL", False), ("PUBLISH", True)])
def test_an_invitation_is_not_bulk(method, bulk):
    mail = message("You are invited. " * 50, Auto_Submitted="auto-generated")
    mail.add_alternative(INVITATION.replace("REQUEST", method), "calendar")
    assert read(mail).bulk is bulk


@pytest.mark.parametrize(
    ("headers", "thread"),
    [
        ("Message-ID: <1@a>", "1@a"),
        ("Message-ID: <2@a>\nIn-Reply-To: your mail <1@a>", "1@a"),
        ("Message-ID: <3@a>\nIn-Reply-To: <2@a>\nReferences: <1@a>\n <2@a>", "1@a"),
        ("Message-ID: <>", ""),
    ],
)
def test_a_thread_is_named_by_its_first_message(headers, thread):
    assert read(f"{headers}\n\ntext").thread == thread


@pytest.mark.parametrize(
    ("header", "at"),
    [
        ("Mon, 3 May 2027 12:12:00 +0200", datetime(2027, 5, 3, 10, 12, tzinfo=UTC)),
        ("3 May 2027 10:12 -0000", datetime(2027, 5, 3, 10, 12, tzinfo=UTC)),
        ("3 May 2027 59:10 -0500", None),
        ("31 Dec 9999 23:59 -2300", None),
        ("<HR>", None),
    ],
)
def test_dates(header, at):
    assert read(f"Date: {header}\n\ntext").at == at


@pytest.mark.parametrize("name", PAST_A_LIMIT | WITHIN_LIMITS)
def test_hostile_mail_still_arrives(name):
    item = read((PAST_A_LIMIT | WITHIN_LIMITS)[name]())
    assert "needle" in item.text
    assert bool(item.degraded) is (name in PAST_A_LIMIT)
    assert len(item.text) <= 100_000
    assert len(item.subject) <= 1000


def test_damaged_mail_never_crashes_the_reader():
    chance = random.Random(1)
    attached = message("Café", Subject="Café", From="Café <a@acme.example>", Date="3 May 2027 10:12 +0200")
    attached.add_attachment(b"x", "image", "png", filename="café.png")
    attached.set_boundary("b")
    seeds = [path.read_bytes() for path in EXAMPLES] + [bytes(attached)] * 8
    splinters = [
        b"\xff",
        b"\0",
        b"\r",
        b"\n",
        b"=?utf-7?q?+2AA-?=",
        b"*0*=",
        *(bytes([c]) for c in b"\"(<\\;:'"),
    ]
    for _ in range(1000):
        raw = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 8)):
            at = chance.randrange(len(raw))
            raw[at : at + chance.randint(0, 3)] = chance.choice(splinters)
        assert read(raw).id == "1"


def test_the_import_loads_no_parser():
    code = "import sys, heartbeatd.mail; sys.exit(bool({'selectolax', 'icalendar'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
