import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from nexuscore.integration.github_pr_comment import render_summary_card

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def test_what_is_unknown_shows_as_such_and_zero_as_zero():
    assert render_summary_card().count("unknown") == 9
    zeros = {"duration_s": 0, "retry_count": 0, "files_changed": 0, "cost_usd": 0}
    card = render_summary_card(success_rate=0, **zeros)
    rows = "| Exec Time | 0.0s |\n| Retry | 0 |\n| Files Changed | 0 |\n| Cost | $0.0000 USD |\n"
    assert rows in card
    assert card.endswith(" 0.0%")


def test_the_last_error_appears_only_after_a_retry():
    assert "Last Error" not in render_summary_card(retry_count=0, last_error_class="auth")
    assert "| Last Error | auth |" in render_summary_card(retry_count=1, last_error_class="auth")


def test_a_small_or_estimated_cost_says_so():
    card = render_summary_card(cost_usd=0.00002, cost_estimated=True)
    assert "| Cost | under $0.0001 USD (estimate) |" in card


def test_a_mistaken_argument_is_refused():
    with pytest.raises(TypeError, match="no cost;"):
        render_summary_card(cost=1)
    with pytest.raises(ValueError, match="between 0 and 1"):
        render_summary_card(success_rate=85)


LIVE = ["@all", "#12", "!3", "<img src=x>", "<!--", "https://example.com", "[a](b)", "~bug"]
PIECES = [*LIVE, "|", "\\", "`", "```", "\n", "\r", "\u2028", "\n/close", "**", "_", " ", "a"]


def shape(card):
    return [token.type for token in MARKDOWN.parse(card)]


def card_with(text):
    fields = dict.fromkeys(["run_id", "status", "repo", "model", "last_error_class"], text)
    return render_summary_card(fields, project=text, title=text, retry_count=1)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
@example("a\\|b` @all")
def test_reported_text_keeps_the_layout_and_acts_on_nobody(text):
    card = card_with(text)
    assert shape(card) == shape(card_with("plain"))
    assert not any(line.lstrip().startswith("/") for line in card.splitlines())
    parts = [part for token in MARKDOWN.parse(card) for part in token.children or ()]
    markup = {part.type for part in parts} - {"text", "code_inline", "softbreak"}
    assert markup == {"strong_open", "strong_close"}
    prose = " ".join(part.content for part in parts if part.type == "text")
    assert [live for live in LIVE if live in prose] == []


def test_a_flood_of_text_stays_within_githubs_limit():
    assert len(card_with("`|" * 100_000)) < 65_536
