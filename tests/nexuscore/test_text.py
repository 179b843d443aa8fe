import pytest

from nexuscore.text import plain_text


@pytest.mark.parametrize(
    ("drawn", "seen"),
    [
        ("\x1b[1;31mfailed\x1b[0m\n", "failed\n"),
        ("10%\r50%\r100%\ndone\n", "100%\ndone\n"),
        ("10%\x1b[2K\x1b[1G100%\n", "100%\n"),
        ("one\r\ntwo\r\r\n", "one\ntwo\n"),
        ("last words\r", "last words"),
        ("\x1b]8;;https://example.test\x1b\\link\x1b]8;;\x07", "link"),
        ("\x1b]never closed\nerror: real\n", "never closed\nerror: real\n"),
        ("日本語\tstays\n", "日本語\tstays\n"),
    ],
)
def test_only_what_a_person_saw_is_left(drawn, seen):
    assert plain_text(drawn) == seen
