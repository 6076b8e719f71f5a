from contextlib import suppress
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from heartbeatd.base.fields import parse_duration
from heartbeatd.base.text import span
from tests.properties.seeded import examples

UNITS = {"s": 1, "sec": 1, "m": 60, "minutes": 60, "H": 3600, "hr": 3600, "d": 86400, "weeks": 604800}
terms = st.lists(st.tuples(st.integers(0, 999), st.sampled_from(list(UNITS))), min_size=1, max_size=4)


@examples(100)
@given(terms, st.sampled_from(["", " "]))
def test_a_duration_is_the_sum_of_its_terms(terms, gap):
    text = gap.join(f"{amount}{gap}{unit}" for amount, unit in terms)
    assert parse_duration(text).total_seconds() == sum(amount * UNITS[unit] for amount, unit in terms)


@examples(200)
@given(st.text("0123456789.-+e smhdw٣²") | st.text() | st.floats() | st.integers() | st.booleans())
def test_anything_else_is_refused_or_in_range(value):
    with suppress(ValueError):
        assert timedelta(0) <= parse_duration(value) <= timedelta(days=36500)


@examples(100)
@given(st.integers(0, 10**9))
def test_a_span_that_is_shown_reads_back_to_its_second_unit(seconds):
    unit = 1 if seconds < 60 else 60 if seconds < 86400 else 3600
    assert parse_duration(span(seconds)).total_seconds() == seconds // unit * unit
