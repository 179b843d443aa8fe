import os
import signal
import threading

from nexuscore import Diagnosis, RetryContext
from nexuscore.core.retry.loop import RetryLoop, Stop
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


def test_optional_stage_is_skipped():
    assert RetryLoop(judge=judge, optional=True).run([lambda _: "auth"]).decision.action == "skip"


def test_cancelled_process_ends_the_loop():
    assert RetryLoop(judge=judge).run([lambda _: "cancelled", lambda _: "ok"]).status == "cancelled"


def test_signal_cuts_a_wait_short_and_no_retry_is_counted():
    stop, context = Stop(), RetryContext()
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1])

    def throttled(_):
        timer.start()
        return "rate_limit"

    previous = signal.signal(signal.SIGUSR1, lambda *_: stop.set())
    try:
        loop = RetryLoop(RetryPolicy(base_delay=100), judge=judge, stop=stop, observers=[context])
        ended = loop.run([throttled])
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
    assert (ended.status, ended.decision.action, context.retry_count) == ("failed", "abort", 0)
