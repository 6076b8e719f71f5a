import pytest

from heartbeatd.adapter import decode_text


@pytest.mark.parametrize(
    ("text", "written_in", "label"),
    [
        ("It’s €5", "cp1252", "ISO-8859-1"),
        ("會議取消", "gbk", "gb2312"),
        ("①至急", "cp932", "shift_jis"),
        ("똠방각하", "cp949", "ks_c_5601-1987"),
        ("חשבונית", "iso8859-8", "iso-8859-8-i"),
        ("ด่วน", "cp874", "windows-874"),
        ("Łódź", "iso8859-2", "latin2"),
        ("café", "utf-8", "US-ASCII"),
        ("café", "utf-8", "no such\nlabel"),
        ("café", "utf-8-sig", "iso-8859-1"),
        ("a-b", "ascii", "punycode"),
        ("disk FAILED", "utf-16", None),
        ("José owes £9", "cp1252", None),
        ("Счёт просрочен", "cp1251", None),
        ("請求書の確認", "cp932", None),
        ("\x1b[1mbold\0", "ascii", None),
        ('<meta charset="koi8-r">Да', "koi8-r", None),
        ("", "ascii", None),
    ],
)
def test_text_is_read(text, written_in, label):
    assert decode_text(text.encode(written_in), label) == (text, False)


def test_a_bad_byte_spoils_only_itself_and_is_reported():
    assert decode_text("Grüße ".encode() + b"\xff!", "utf-8") == ("Grüße \ufffd!", True)


def test_text_that_is_cut_within_a_character_is_still_utf_8():
    assert decode_text("Grüße, café".encode()[:-1]) == ("Grüße, caf\ufffd", True)


@pytest.mark.parametrize("label", ["utf-7", "iso-2022-kr"])
def test_a_charset_that_browsers_dropped_is_reported(label):
    assert decode_text("안녕".encode(label), label).degraded
