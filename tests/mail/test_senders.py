"""Who wrote it, whether that is to be believed, and whom it is for."""

import pytest

from heartbeatd.mail import read_mail


def read(*headers, **options):
    return read_mail("\n".join([*headers, "", "text"]).encode(), id="1", **options)


@pytest.mark.parametrize(
    ("header", "address", "name"),
    [
        ("The Boss <Boss@Acme.Example>", "boss@acme.example", "The Boss"),
        ("boss@acme.example (The Boss)", "boss@acme.example", ""),
        ("Boss, The <boss@acme.example>", "boss@acme.example", "Boss, The"),
        ('"Boss, \\"The\\""\n <boss@acme.example>', "boss@acme.example", 'Boss, "The"'),
        ("=?utf-8?q?Caf=C3=A9?= <boss(a note)@acme.example>", "boss@acme.example", "Café"),
        ("Board: boss@acme.example;", "boss@acme.example", ""),
        ('"boss@acme.example" <x@other.example>', "x@other.example", "boss@acme.example"),
        ("boss@acme.example <x@other.example>", "x@other.example", "boss@acme.example"),
        ('"<boss@acme.example>" <x@other.example>', "x@other.example", "<boss@acme.example>"),
        ("=?utf-8?q?<boss@acme.example>?= <x@other.example>", "x@other.example", "<boss@acme.example>"),
        ("(<boss@acme.example>) x@other.example", "x@other.example", ""),
        ('"boss@acme.example"@other.example', '"boss@acme.example"@other.example', ""),
        ("=?utf-8?q?boss=40acme.example?=", "", ""),
        ("boss@acme.example <>", "", ""),
        ('"boss@acme.example', "", ""),
        ('"', "", ""),
        ('"Night Porter" <>', "", "Night Porter"),
        ("=?utf-8?q?Syst=C3=A8me?=", "", "Système"),
    ],
)
def test_the_sender_is_the_address_never_the_name(header, address, name):
    item = read(f"From: {header}")
    assert (item.sender, item.sender_name, item.unverified) == (address, name, False)


@pytest.mark.parametrize(
    "header",
    [
        "From: boss@acme.example, x@other.example",
        "From: <boss@acme.example> <x@other.example>",
        "From: <boss@acme.example> x@other.example",
        "From: boss@acme.example\nFrom: x@other.example",
    ],
)
def test_two_authors_are_unverified(header):
    assert read("Authentication-Results: mx; dmarc=pass header.from=acme.example", header).unverified
    assert read(header).unverified


@pytest.mark.parametrize(
    ("results", "unverified"),
    [
        (
            "mx; spf=pass (a; b) smtp.mailfrom=a@b.example; dmarc=pass (p=NONE) header.from=acme.example",
            False,
        ),
        ("mx;\n dkim=pass header.i=@acme.example header.s=s1", False),
        ('mx; dkim=fail header.d=x.example; DKIM=Pass header.d="Acme.example"; dmarc=none', False),
        ("spf=pass smtp.mailfrom=acme.example;dmarc=pass action=none header.from=acme.example", False),
        ("mx; dkim=pass header.i=@acme.example; dmarc=fail header.from=acme.example", True),
        ("mx; dmarc=pass header.from=other.example", True),
        ("mx; dkim=pass header.d=me.example", True),
        ("mx; dkim=pass header.d=example", True),
        ("mx; dkim=pass header.i=acme.example@other.example", True),
        ("mx; spf=pass smtp.mailfrom=other.example", True),
        ("mx; spf=fail (a (nested) ; dmarc=pass header.from=acme.example )", True),
        ('mx; spf=fail smtp.mailfrom="; dmarc=pass header.from=acme.example "@other.example', True),
        ("mx; spf=fail smtp.mailfrom=dmarc=pass@other.example", True),
    ],
)
def test_authentication_results(results, unverified):
    assert read(f"Authentication-Results: {results}", "From: boss@acme.example").unverified is unverified


@pytest.mark.parametrize(("top", "under"), [("fail", "pass"), ("pass", "fail")])
def test_only_the_topmost_results_count(top, under):
    results = [f"Authentication-Results: mx; dmarc={word} header.from=acme.example" for word in (top, under)]
    assert read(*results, "From: boss@acme.example").unverified is (top == "fail")


RESULTS = "Authentication-Results:"
INBOUND = "Received: from out.acme.example by mx.host.example with ESMTPS"
PASS = "dmarc=pass header.from=acme.example"
SIGNED = "dkim=pass header.d=acme.example"


@pytest.mark.parametrize(
    ("dmarc", "unverified"), [(PASS, False), ("dmarc=none", False), ("dmarc=fail", True)]
)
def test_a_receiver_may_write_a_header_for_each_check(dmarc, unverified):
    item = read(
        "Received: from in.host.example by store.host.example with LMTP",
        f"{RESULTS} bimi.host.example; bimi=skipped",
        "X-ARC-Info: policy=fail",
        f"{RESULTS} dmarc.host.example; {dmarc}",
        f"{RESULTS} dkim.host.example; dkim=pass header.d=relay.example",
        f"{RESULTS} dkim.host.example; {SIGNED}",
        f"{RESULTS} spf.host.example; spf=pass",
        INBOUND,
        "From: boss@acme.example",
    )
    assert item.unverified is unverified


@pytest.mark.parametrize(
    "headers",
    [
        [f"{RESULTS} mx.host.example; arc=none", INBOUND, f"{RESULTS} mx.host.example; {PASS}", INBOUND],
        [INBOUND, f"{RESULTS} mx.host.example; spf=fail", f"{RESULTS} mx.host.example; {PASS}", INBOUND],
        [f"{RESULTS} mx.host.example; spf=fail", f"{RESULTS} mx.host.example; {PASS}"],
        [f"{RESULTS} mx.host.example; spf=fail", f"{RESULTS} mx.else.example; {PASS}", INBOUND],
        [f"{RESULTS} mx.host.example; dmarc=none", f"{RESULTS} mx.host.example; {PASS}", INBOUND],
        [f"{RESULTS} mx.host.example; spf=fail; dkim=none", f"{RESULTS} mx.host.example; {PASS}", INBOUND],
        [f"{RESULTS} mx.host.example; spf=fail", f"; {PASS}"],
    ],
)
def test_a_pass_that_the_sender_could_have_written_counts_for_nothing(headers):
    item = read(*headers, "From: boss@acme.example")
    assert (item.sender, item.unverified) == ("boss@acme.example", True)


@pytest.mark.parametrize(
    "headers",
    [
        "From: Ana via Team <team@list.example>\nReply-To: team@list.example, ana@acme.example",
        "From: Ana via Team <team@list.example>\nCc: Bo <b@c.example>, Ana <ana@acme.example>",
        "From: team@list.example\nX-Original-From: Ana <Ana@acme.example>",
        'From: "Ana ana@acme.example [team]" <team@list.example>',
        'From: "Ana (ana at acme.example)" <team@list.example>',
        "From: Ana <ana=acme.example@list.example>",
        "From: Ana <ana=40acme.example@list.example>",
        "From: ana@acme.example.INVALID",
        "From: ana@acme.example",
    ],
)
def test_the_author_behind_a_list_is_found(headers):
    claimed = read(headers, "To: team@list.example", "List-Id: <team.list.example>").claimed_senders
    assert "ana@acme.example" in claimed
    assert not {"b@c.example", "team@list.example"} & set(claimed)


@pytest.mark.parametrize(("server", "unverified"), [("MX.acme.example 1", True), ("relay.example", False)])
def test_results_from_another_server_say_nothing(server, unverified):
    headers = f"Authentication-Results: {server}; dmarc=fail", "From: boss@acme.example"
    assert read(*headers, receiver="mx.acme.example").unverified is unverified


@pytest.mark.parametrize(
    ("headers", "me", "to_me"),
    [
        ('To: a@acme.example, "Owner, The" <Owner+bills@acme.example>', ["OWNER@acme.example"], True),
        ("To: a@acme.example\nCc: owner@acme.example", ["owner@acme.example"], False),
        ('To: "owner@acme.example" <a@acme.example>', ["owner@acme.example"], False),
        ("To: undisclosed-recipients:;", ["owner@acme.example"], False),
        ("Delivered-To: owner@acme.example\nTo: owner@acme.example", [], True),
        ("Delivered-To: owner@acme.example\nTo: alias@acme.example", [], None),
        ("To: owner@acme.example", [], None),
    ],
)
def test_to_me(headers, me, to_me):
    assert read(headers, me=me).to_me is to_me
