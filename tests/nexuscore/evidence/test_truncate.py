import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nexuscore.evidence.truncate import CUT_MARKER, MAX_LOG_BYTES, cut

LOG = "".join(f"line {number} of the build\n" for number in range(1, 20_001))


def test_a_log_that_fits_is_whole():
    text = "x" * MAX_LOG_BYTES
    assert cut(text, keep_line=1) == (text, False, 1)


def test_the_head_and_the_tail_stay_and_the_marker_counts_the_rest():
    text, truncated, _ = cut(LOG)
    head, omitted, tail = CUT_MARKER.split(text)
    assert truncated
    assert LOG.startswith(head)
    assert LOG.endswith(tail)
    assert len(head) + int(omitted.replace(",", "")) + len(tail) - 1 == len(LOG)
    assert MAX_LOG_BYTES - 100 < len(text.encode()) <= MAX_LOG_BYTES


@pytest.mark.parametrize(("number", "cuts"), [(2, 1), (10_000, 2), (19_999, 1)])
def test_the_cause_stays_with_its_neighbours(number, cuts):
    text, _, line = cut(LOG, keep_line=number)
    assert text.split("\n")[line - 2 : line + 1] == LOG.split("\n")[number - 2 : number + 1]
    assert len(CUT_MARKER.findall(text)) == cuts


def test_a_cut_splits_no_character_and_no_marker():
    for shift in range(24):
        text = cut("x" * shift + "あ[REDACTED:token]😀" * 100, max_bytes=300).text
        assert set(CUT_MARKER.sub("", text).replace("[REDACTED:token]", "")) <= set("xあ😀\n")


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.builds(str.__mul__, st.sampled_from("aéあ😀"), st.integers(0, 150)), min_size=1),
    st.integers(200, 2000),
    st.data(),
)
def test_any_log_fits_and_keeps_the_start_of_its_cause(lines, max_bytes, data):
    number = data.draw(st.integers(1, len(lines)))
    text, truncated, line = cut("\n".join(lines), max_bytes=max_bytes, keep_line=number)
    assert len(text.encode()) <= max_bytes
    assert truncated == (len("\n".join(lines).encode()) > max_bytes)
    assert text.split("\n")[line - 1].startswith(lines[number - 1][:8])


def test_a_limit_too_small_for_the_marker_is_refused():
    with pytest.raises(ValueError, match="marking the cut takes"):
        cut(LOG, max_bytes=5)
