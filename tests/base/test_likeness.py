import pytest

from heartbeatd.base.likeness import likeness


def kind(subject, text=""):
    return likeness(subject, text, False, False)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Backup 15 succeeded", "backup  1,016 SUCCEEDED"),
        ("1 error", "23 errors"),
        ("0 errors in run 7", "0 errors in run 8"),
        ("Report for Mon, 1 Mar 2027", "Report for Tuesday 22nd April"),
        ("Run at 2027-03-01T00:00:00Z", "Run at 2027-12-31T09:30:10Z"),
        ("Done at 00:00", "Done at 9:15 pm"),
        ("Deployed 3fa9c1e to v1.2.3", "Deployed 77b01dd4 to v2.0.0"),
        ("Job 123e4567-e89b-12d3-a456-426614174000", "Job ffffffff-aaaa-4bbb-8ccc-000000000000"),
        ("Invoice INV-0041 for $12.50", "Invoice INV-0042 for $1,300.00"),
        ("5 of 5 passed", "12 of 12 passed"),
        ("3月1日のバックアップ", "12月24日のバックアップ"),
    ],
)
def test_numbers_and_dates_make_no_difference(one, other):
    assert kind(one, "some text") == kind(other, "another")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Backup 15 succeeded", "Backup 16 FAILED"),
        ("0 errors", "3 errors"),
        ("0 errors, 2 warnings", "2 errors, 0 warnings"),
        ("errors: 0, 5 files", "errors: 3, 5 files"),
        ("You owe $0.00", "You owe $0.50"),
        ("٠ errors", "٣ errors"),
        ("5/5 passed", "3/5 passed"),
        ("0/5 failed", "3/5 failed"),
        ("Disk 45% full", "Disk 100% full"),
        ("P4 alert", "P1 alert"),
        ("Balance 20", "Balance -20"),
        ("Backup ✅", "Backup ❌"),
        ("Backup 15 succeeded", "Re: Backup 15 succeeded"),
    ],
)
def test_a_change_of_meaning_does(one, other):
    assert kind(one) != kind(other)


@pytest.mark.parametrize("subject", ["", "12345", "March 3", "?", "Re:", "RE: Fwd: 12"])
def test_a_subject_without_words_is_judged_by_the_text(subject):
    assert kind(subject, "run 1 is done") == kind(subject, "run 2 is done") != kind(subject, "call me")
