"""Messages built to exhaust a parser. Each has `needle` where a reader should still find it."""

HEAD = b"From: a@acme.example\nSubject: hostile\n"
REPLY = b"From: A <a@acme.example>\nSubject: Re: s\nIn-Reply-To: <a>\n\nneedle\n"
HTML = HEAD + b"Content-Type: text/html\n\nneedle"


def multipart(*parts):
    start = HEAD + b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nneedle\n"
    return start + b"".join(b"--b\n" + part + b"\n" for part in parts)


def nested(depth):
    return b"".join(b"Content-Type: multipart/mixed; boundary=n%d\n\n--n%d\n" % (n, n) for n in range(depth))


PAST_A_LIMIT = {
    "huge line": lambda: HEAD + b"\nneedle " + b"x" * 40_000_000,
    "endless lines": lambda: HEAD + b"\nneedle" + b"\n" * 5_000_000,
    "deep parts": lambda: multipart(nested(5000)),
    "deep messages": lambda: multipart(b"Content-Type: message/rfc822\n\n" * 5000),
    "many parts": lambda: multipart(*[b"\nx"] * 100_000),
    "many headers": lambda: HEAD + b"X: y\n" * 50_000 + b"\nneedle",
    "giant subject": lambda: b"Subject: " + b"=?utf-8?q?a?= " * 200_000 + b"\n\nneedle",
    "giant from": lambda: b"From: " + b"(" * 1_000_000 + b"\n\nneedle",
    "giant to": lambda: HEAD + b"To: " + b"<a@b.example>" * 100_000 + b"\n\nneedle",
    "giant parameters": lambda: multipart(*[b'Content-Type: text/plain; a="' + b";" * 50_000 + b"\n"] * 99),
    "deep blocks": lambda: HTML + b"<ul><li><div>" * 200_000,
    "unclosed inline tags": lambda: HTML + b"".join(b"<b a=%d>" % n for n in range(9000)) + b"<p>x" * 9000,
    "stray brackets": lambda: HTML + b"<" * 2_000_000,
    "escapes": lambda: HEAD + b"Content-Type: text/plain; charset=utf-7\n\nneedle +2AA-",
    "many events": lambda: multipart(b"Content-Type: text/calendar\n\n" + b"BEGIN:VEVENT\n" * 100_000),
    "many quotes": lambda: HEAD + b"In-Reply-To: <a>\n\nneedle\n" + b"> a\nFrom:\n" * 100_000,
}
WITHIN_LIMITS = {
    "many attributions": lambda: REPLY + b"1 May 2027 10:12 <a@b.example>:\nx\n" * 2800 + b"| x",
    "many fields": lambda: REPLY + b"From: a@b.example\nx\n\n" * 4500,
    "many wrapped lines": lambda: REPLY + (b"> " + b"a" * 70 + b"\nb\n") * 1300 + b"> c\nAnswer.\n> d",
    "blank lines in a quote": lambda: REPLY + b">\n\n" * 30_000,
    "long dashes": lambda: REPLY + (b"--a" + b"-" * 290 + b"a\n") * 330,
    "many attributes": lambda: HTML + b"<div " + b" ".join(b"a%d" % n for n in range(200_000)) + b">",
    "open comments": lambda: HTML + b"<!--<title " * 40_000,
    "open titles": lambda: HTML + b"<title " * 90_000,
    "list tags in the subject": lambda: b"Subject: " + b"[a] " * 200 + b"\n\nneedle",
    "a slow codec": lambda: HEAD + b"Content-Type: text/plain; charset=punycode\n\nneedle-" + b"a" * 90_000,
}
