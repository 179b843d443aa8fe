from nexuscore import Diagnosis, RetryContext
from nexuscore.core.retry.loop import RetryLoop
from nexuscore.core.retry.policy import Failure, RetryPolicy


def judge(value):
    if value in ("ok", "cancelled"):
        return None if value == "ok" else "cancelled"
    return Failure(Diagnosis(value, "cause", rule="test"))


class Diary(list):
    def attempt_started(self, attempt):
        self.append((attempt.alternative, attempt.number))

    def attempt_ended(self, ended):
        self.append(ended.decision.action if ended.decision else ended.status)


def test_failover_starts_afresh_without_a_wait():
    diary, waits, context = Diary(), [], RetryContext()
    policy = RetryPolicy(max_retries=1, jitter=0)
    loop = RetryLoop(policy, judge=judge, observers=[diary, context], sleep=waits.append)
    ended = loop.run([lambda _: "timeout", lambda this: "ok" if this.number > 1 else "timeout"])
    assert ended.result() == "ok"
    assert diary == [(0, 1), "retry", (0, 2), "failover", (1, 1), "retry", (1, 2), "succeeded"]
    assert waits == [1, 1]
    assert context.retry_count == 2


def test_cancelled_process_ends_the_loop():
    assert RetryLoop(judge=judge).run([lambda _: "cancelled", lambda _: "ok"]).status == "cancelled"
