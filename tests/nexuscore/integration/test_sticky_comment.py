import time

import pytest

from nexuscore.integration.forge import Forge, ForgeError, repository_on_forge
from nexuscore.integration.sticky_comment import StickyComment, Thread
from tests.support.forge import NUMBER, REPO, Answer, GitHub, GitLab, refusal


@pytest.fixture(params=[GitHub, GitLab])
def forge(request):
    with request.param() as forge:
        forge.waits = []
        yield forge


on_github = pytest.mark.parametrize("forge", [GitHub], indirect=True)


def write(forge, text, key="fix", *, timeout_s=30, **env):
    with Forge(repository_on_forge(forge.env | env, REPO), timeout_s=timeout_s) as api:
        thread = Thread(api, NUMBER, env.get("NEXUS_COMMENT_AUTHOR"))
        return StickyComment(thread, key, sleep=forge.waits.append).write(text)


def texts(forge):
    return [body.partition("\n")[0] for body in forge.bodies]


def test_each_task_has_one_comment_that_is_updated_in_place(forge):
    assert write(forge, "first").startswith("commented on owner/repo")
    write(forge, "other", key="review")
    assert write(forge, "second").startswith("updated the comment")
    assert texts(forge) == ["second", "other"]


def test_our_comment_is_found_on_a_later_page(forge):
    for number in range(450):
        forge.add("Looks good", author="someone")
        if number == 225:
            write(forge, "first")
    write(forge, "second")
    assert texts(forge) == ["second"]


def test_a_copy_of_the_marker_by_someone_else_is_left_alone(forge):
    write(forge, "first")
    copy = ("someone", forge.comments.pop(1)[1])
    key = forge.add(copy[1], author=copy[0])
    write(forge, "second")
    assert (forge.comments[key], texts(forge)) == (copy, ["second"])


def test_a_comment_whose_answer_never_came_is_not_doubled(forge):
    def hang(forge, work):
        answer = work()
        forge.closing.wait()
        return answer

    forge.faults["POST"] = [hang]
    write(forge, "card", timeout_s=0.5)
    assert texts(forge) == ["card"]
    assert [method for method, _ in forge.requests].count("POST") == 1


def test_a_comment_that_was_stored_despite_a_502_is_not_doubled(forge):
    forge.faults["POST"] = [lambda forge, work: work() and Answer(502)]
    write(forge, "card")
    assert (texts(forge), forge.waits) == (["card"], [1])


def test_two_jobs_that_comment_at_once_leave_one_comment(forge):
    forge.faults["POST"] = [lambda forge, work: write(forge, "theirs") and work()]
    write(forge, "ours")
    assert texts(forge) == ["ours"]


def test_a_comment_that_is_deleted_meanwhile_is_made_again(forge):
    write(forge, "first")
    forge.faults[forge.edit_method] = [lambda forge, work: forge.comments.clear() or work()]
    write(forge, "second")
    assert texts(forge) == ["second"]


@on_github
@pytest.mark.parametrize(
    ("limit", "wait_s"),
    [
        (refusal(403, "You have exceeded a secondary rate limit", {"Retry-After": 17}), 17),
        (refusal(429, "Too Many Requests", {"Retry-After": 5}), 5),
        (refusal(403, "You have exceeded a secondary rate limit"), 60),
    ],
)
def test_a_rate_limit_is_waited_out(forge, limit, wait_s):
    forge.faults["POST"] = [limit]
    write(forge, "card")
    assert (texts(forge), forge.waits) == (["card"], [wait_s])


def used_up(forge, seconds):
    prefix = "X-RateLimit" if isinstance(forge, GitHub) else "RateLimit"
    reset = int(time.time()) + seconds
    return refusal(429, "Slow down", {f"{prefix}-Remaining": 0, f"{prefix}-Reset": reset})


def test_a_used_up_allowance_is_waited_for_until_its_reset(forge):
    forge.faults["GET"] = [used_up(forge, 50)]
    write(forge, "card")
    assert 30 < forge.waits[0] <= 50


def test_a_reset_too_far_off_ends_it_without_another_request(forge):
    forge.faults["GET"] = [used_up(forge, 3000)]
    with pytest.raises(ForgeError, match="rate limited"):
        write(forge, "card")
    assert (len(forge.requests), forge.waits) == (1, [])


def test_a_forge_that_keeps_failing_is_given_up_on(forge):
    forge.faults["GET"] = [Answer(500)] * 9
    with pytest.raises(ForgeError, match="HTTP 500"):
        write(forge, "card")
    assert forge.waits == [1, 2, 4]


@pytest.mark.parametrize("status", [401, 403, 404, 410, 422])
def test_a_refusal_is_not_retried(forge, status):
    forge.faults["POST"] = [refusal(status, "No")]
    with pytest.raises(ForgeError, match=f"HTTP {status}: No"):
        write(forge, "card")
    assert forge.waits == []


@on_github
def test_a_persons_token_finds_its_own_comment(forge):
    forge.login = "maintainer"
    write(forge, "first")
    write(forge, "second")
    assert texts(forge) == ["second"]


@on_github
def test_an_app_is_told_how_to_find_its_comment_again(forge):
    forge.login = "helper[bot]"
    assert "set NEXUS_COMMENT_AUTHOR to helper[bot]" in write(forge, "first")
    write(forge, "second", NEXUS_COMMENT_AUTHOR="helper[bot]")
    assert texts(forge) == ["second"]


@on_github
def test_the_token_does_not_follow_a_link_to_another_server(forge):
    with GitHub() as other:
        forge.faults["GET"] = [Answer(200, [], {"Link": f'<{other.url}/?page=2>; rel="next"'})]
        write(forge, "card")
    assert (other.requests, texts(forge)) == ([], ["card"])


@pytest.mark.parametrize("repo", ["owner", "owner/..", "a/b/c", "a/b?x=1"])
def test_a_reported_repository_cannot_name_another_route(repo):
    with pytest.raises(ForgeError, match="owner/repo"):
        repository_on_forge({}, repo)
