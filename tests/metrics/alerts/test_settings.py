from metrics.alerts.models import Delivery, Watch
from metrics.policy import services as policy
from tests.support.alerts import HOUR, MINUTE, channel_to
from tests.support.members import admin
from tests.support.pages import Shown

__all__ = ["admin"]


def test_switching_on_one_rule_keeps_anothers_waiting_notice(watched):
    watched.now -= 2 * HOUR
    Watch.objects.update(since=watched.now)
    watched.succeed(30)
    watched.fail(2, "sandbox", "test_new failed")
    watched.set("missed", is_on=True)
    watched.wait(3 * HOUR)
    assert watched.kinds == ["notice"]


def test_an_alert_recovers_at_its_level_and_each_message_has_one_rate(watched):
    watched.set("rate", window=10, recovery_percent=60)
    watched.succeed(20)
    watched.fail(7)
    watched.succeed(6)
    watched.wait(MINUTE)
    fired, recovered = watched.messages
    assert fired["title"] == "The success rate is down to 50%"
    assert "Recent success rate: 50% (5 of 10)" in fired["lines"]
    assert recovered["title"] == "The success rate has recovered"


def test_the_page_shows_a_relapse_that_is_held_open(watched, admin):
    for _ in range(2):
        watched.succeed(30)
        watched.fail(12)
    watched.succeed(30)
    assert watched.kinds == ["fired", "recovered", "fired"]
    assert (
        "Relapsed, so it stays open until" in Shown(admin, "/projects/demo/settings/alerts/").text
    )


def test_each_channel_is_told_of_a_pause_in_its_own_language(watched):
    japanese = channel_to(watched.project, "http://127.0.0.1:1/never-sent", language="ja")
    policy.pause(watched.project, None, actor="ada")
    watched.wait(MINUTE)
    message = Delivery.objects.get(channel=japanese).message
    assert watched.messages[0]["lines"] == ["An admin paused it."]
    assert not any(text.isascii() for text in (message["title"], *message["lines"]))


def test_spending_alerts_at_a_share_of_the_budget(watched):
    policy.change(watched.project, None, {"daily_budget_usd": 10}, actor="ada")
    watched.succeed(7, cost_usd=1)
    assert watched.kinds == []
    watched.succeed(1, cost_usd=1)
    assert watched.messages[0]["lines"] == [
        "Today’s runs have cost $8.00, and the daily budget is $10.00."
    ]


def test_a_spending_alert_says_at_least_of_a_partial_cost(watched):
    policy.change(watched.project, None, {"daily_budget_usd": 10}, actor="ada")
    watched.succeed(1, cost_usd=8, cost_partial=True)
    assert watched.messages[0]["lines"] == [
        "Today’s runs have cost at least $8.00, and the daily budget is $10.00."
    ]


def test_doubtful_successes_in_a_row_raise_an_alert(watched):
    watched.succeed(5, warnings=["tools_denied"])
    watched.succeed(1, warnings=["tools_denied"], verified=True)
    assert [(m["rule"], m["kind"]) for m in watched.messages] == [
        ("doubtful", "alert.fired"),
        ("doubtful", "alert.recovered"),
    ]


def test_a_raised_budget_that_is_spent_again_alerts_again(watched):
    watched.set("spend", is_on=False)
    for budget in (1, 2):
        policy.change(watched.project, None, {"daily_budget_usd": budget}, actor="ada")
        watched.wait(MINUTE)
        watched.succeed(1, cost_usd=1)
    assert watched.kinds == ["fired", "recovered", "fired"]


def test_the_end_of_a_pause_names_its_task_and_those_still_paused(watched):
    for task in ("docs", "deps"):
        policy.pause(watched.project, task, actor="ada")
    for task in (None, "docs", "deps"):
        policy.resume(watched.project, task, None, actor="ada")
        watched.wait(MINUTE)
    assert [(each["title"], each["lines"][0]) for each in watched.messages[2:]] == [
        ("A pause has ended", "Ended for: “docs”. Still paused: “deps”."),
        ("A pause has ended", "Ended for: “deps”. Nothing is paused now."),
    ]
