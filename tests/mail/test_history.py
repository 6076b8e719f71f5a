"""Whole replies from many clients: history moves to `quoted`, and the sender's words never do."""

import pytest

from heartbeatd.mail import read_mail
from heartbeatd.mail.quotes import without_context

WROTE = "On Mon, 3 May 2027 at 10:12, Olga Berg <olga@acme.example> wrote:"
OUTLOOK = "From: Olga Berg\nSent: Monday, 3 May 2027 10:12\nTo: Jan Kos\nSubject: Lease"
CZECH = "Od: Eva <eva@else.example>\nDatum: 3. 5. 2027 10:12\nKomu: Jan Kos\nPředmět: Lease"
FINNISH = "Lähettäjä: Olga <olga@acme.example>\nLähetetty: 3.5.2027 10.12\nVastaanottaja: Jan\nAihe: Lease"


def reply(body, subject="Re: Lease", kind="plain"):
    headers = f"From: Jan Kos <jan@else.example>\nTo: Olga Berg <olga@acme.example>\nSubject: {subject}"
    raw = f"{headers}\nIn-Reply-To: <1@acme.example>\nContent-Type: text/{kind}; charset=utf-8\n\n{body}"
    return read_mail(raw.encode(), id="1")


@pytest.mark.parametrize(
    "history",
    [
        f"{FINNISH}\n\nold",
        f"-----Původní zpráva-----\n{CZECH.replace('Jan Kos', 'Jan Kos; Olga Berg')}\n\nold",
        "差出人: olga@acme.example\n送信日時: 2027年5月3日 10:12\n宛先: Jan\n件名: [EXT] RE: Lease\n\nold",
        "*De :* Olga <olga@acme.example>\n*Envoyé :* 3 mai 2027\n*À :* Jan,\nEva\n*Objet :* Lease\n\nold",
        "> Subject: Lease\n> From: olga@acme.example\n> To: jan@else.example\n> Date: 3 May 2027\n>\n> old",
        "ma 3.5.2027 klo 10.12 Eva (eva@else.example) kirjoitti:\n\n> old",
        "Dne 03. 05. 2027 v 10:12 Olga Berg napsal(a):\n> old",
        "2027년 5월 3일 (월) 오전 10:12, Eva <eva@else.example>님이 작성:\n> old",
        "Eva <eva@else.example>, 3 May 2027 Pzt, 10:12 tarihinde şunu\nyazdı:\n\n> old",
        "Olga Berg wrote:\n> old",
        "W dniu 3.05.2027 o 10:12, Eva Nowak pisze:\n> old",
        "Eva <eva@else.example> ezt írta (időpont: 2027. máj. 3., H,\n10:12):\n> old",
        "Feladó: Olga Berg\nElküldve: 2027. május 3. 10:12\nCímzett: Jan Kos\nTárgy: Lease\n\nold",
        "Le 3 mai 2027 à 10:12, Eva <eva@else.example> a écrit :\n\nold",
        f"{WROTE}\n> Der alte Mietvertrag endet im Juni, und wir brauchen bis dahin eine\nAntwort\n"
        "> von der Verwaltung, die sich seit Wochen nicht mehr bei uns gemeldet\nhat.\n> old",
    ],
)
def test_history_moves_to_quoted(history):
    item = reply(f"Agreed.\n\n{history}")
    assert (item.text, item.quoted) == ("Agreed.", history)


def test_an_unknown_prefix_is_a_reply_only_if_it_goes_back_to_the_author():
    assert reply(f"Agreed.\n\n{FINNISH}\n\nold", "Vast: Lease").text == "Agreed."
    assert not reply(f"Yours?\n\n{CZECH}\n\nold", "Továbbítás: Lease").quoted


@pytest.mark.parametrize(
    "body",
    [
        f"Yours?\n\n---------- Přeposlaná zpráva ---------\n{CZECH}\n\nneedle",
        f"Yours?\n\nVälitetty viesti alkaa:\n\n{FINNISH}\n\nneedle",
        "Yours?\n\n> Začátek přeposlané zprávy:\n>\n> " + CZECH.replace("\n", "\n> ") + "\n>\n> needle",
        f"Yours?\n\n{OUTLOOK.replace('Lease', 'Customs')}\n\nneedle",
        f"Yours?\n\n{CZECH}\n\nneedle",
        f"Yours?\n\n-----Original Message-----\n{OUTLOOK.replace('Olga Berg', 'Eva Nowak')}\n\nneedle",
        f"Thanks.\n\n{OUTLOOK}\n\nCan you come on Friday?\nNo, needle.",
        f"Merci.\n\n{OUTLOOK}\n\nVendredi ? Non, needle.",
        "The bank sent this:\n\n> needle\n" + "> more\n" * 30 + "\nWho knows why?",
        "See what is in the log of 2027-05-03 10:12:\n> needle",
        "My trip\nFrom: Berlin\nTo: Lease\nDate: 3 May 2027\n\nneedle",
        f"Mes réponses ci-dessous.\n\n{OUTLOOK}\n\nVendredi ?\nneedle",
        f"Ответы ниже.\n\n{OUTLOOK}\n\nneedle",
        f"インラインで失礼します。\n\n{OUTLOOK}\n\nneedle",
        f"Szia Olga,\n\n{OUTLOOK}\n\nneedle",
        f"Diolch.\n\n{OUTLOOK}\n\nDydd Gwener?\nNa, needle.\n\nDeg?\n\nDeuddeg.",
        f"Thanks.\n\n{OUTLOOK}\n\nWe deliver on Friday. [JK] needle",
        f"Thanks.\n\n{OUTLOOK}\n\nWe deliver on Friday.\nJan: needle",
        f"Two things.\n\n{WROTE}\n\n[snip]\n\nOB> old\n\nneedle",
        f"Two things.\n\n{WROTE}\n| old\n\nneedle",
        f"Two things.\n\n{WROTE}\n\n    old\n\nneedle",
    ],
)
def test_forwards_pasted_text_and_answers_are_kept_and_searched(body):
    item = reply(body)
    assert (item.text, item.quoted) == (body, "")
    assert "needle" in without_context(item.text, item.subject)


@pytest.mark.parametrize(
    "own",
    [
        "The landlord wrote:\n> 1\n> 2\n> 3\n> 4\n\nWhat now?",
        "Look at this.\n\n> 1\n> 2\n> 3\n> 4\n\nWhat now?",
        "On 3 May 2027, at 09:00, Bank <help@bank.example> wrote:\n> Pay today.\n\nWhat now?",
        "We sign on 3 May 2027 at 10:00",
        "The lease ends in 2028",
    ],
)
def test_own_text_above_history_stays_whole(own):
    assert reply(f"Hello.\n{own}\n{WROTE}\n> old").text == f"Hello.\n{own}"


@pytest.mark.parametrize("gap", ["\n", "\n\n", "\n-----Original Message-----\n"])
def test_a_signature_is_no_part_of_the_heading_below_it(gap):
    own = "Agreed.\nE-mail: jan@else.example"
    assert reply(f"{own}{gap}{OUTLOOK}\n\nold").text == own


@pytest.mark.parametrize("answer", ["No.", "Yes", "not before June, as I told them"])
def test_a_short_answer_under_a_long_line_is_no_wrapped_quote(answer):
    question = "> Tell me whether we can have the keys to the flat on the first of May"
    assert answer in reply(f"Hello.\n\n{WROTE}\n{question}\n{answer}\n> and the garage").text


@pytest.mark.parametrize("after", ["", "\n\nWhat now?"])
def test_text_pasted_below_history_is_kept(after):
    own = f"This is on their page.\n\n> 1\n> 2\n> 3\n> 4{after}"
    assert reply(f"{WROTE}\n> old\n\n{own}").text.endswith(own)


@pytest.mark.parametrize(
    "tag",
    ["span style='color:#FF0000'", "font color=red", "font color=#0070C0", "span style='background:yellow'"],
)
def test_an_answer_in_colour_is_kept_with_its_line(tag):
    heading = OUTLOOK.replace("\n", "<br>")
    item = reply(f"Thanks.<p>{heading}<p>old<p>We come on Friday. <{tag}><b>We can&#39;t.", kind="html")
    assert item.text == "Thanks.\nWe come on Friday. We can't."
    assert "old" in item.quoted


def test_a_long_quote_does_not_push_the_answer_out_of_a_models_sight():
    assert "Yes." in reply("> an old line of some length\n" * 200 + "\nYes.").text[:1000]


@pytest.mark.parametrize("style", ["", ' style="margin:0 0 0 40px;border:none"'])
def test_indented_html_is_the_senders_own(style):
    html = f"Note this.<blockquote{style}>needle</blockquote>Eva &lt;eva@else.example&gt; wrote:"
    item = reply(f"{html}<blockquote>old</blockquote>", kind="html")
    assert item.text == "Note this.\n\nneedle"
    assert item.quoted.endswith("> old")


def test_an_attribution_within_a_cited_block_counts():
    html = "Agreed.<blockquote type=cite>On 3 May 2027, at 10:12, Eva wrote:<br>old</blockquote>"
    assert reply(html, kind="html").text == "Agreed."
