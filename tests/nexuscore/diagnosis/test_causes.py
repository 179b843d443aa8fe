import json

import pytest

import nexuscore
from nexuscore import diagnose

NPM_LOG = "npm error A complete log of this run can be found in: /home/ci/.npm/_logs/0.log"
PUSH_FAILED = "error: failed to push some refs to 'https://example.com/app'"
JSON_ERROR = "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"


def traceback(code, error):
    return f'Traceback (most recent call last):\n  File "a.py", line 3, in f\n    {code}\n{error}\n'


@pytest.mark.parametrize(
    ("lines", "error_class"),
    [
        ([" ! [remote rejected] a -> a (protected branch hook declined)", PUSH_FAILED], "git"),
        (["npm error notarget No matching version found for a@9.", NPM_LOG], "setup"),
        (["deploy: the release is frozen", "make: *** [Makefile:3: all] Error 1"], "unexpected"),
        (["You've hit your session limit", "/upgrade to increase your usage limit."], "quota"),
        (["KeyError: 'tool_calls'", "Closing workspace for billing"], "unexpected"),
        (["the disk array is degraded", "[… 4000 bytes omitted …]"], "unexpected"),
        (
            [
                "lint: no files were given",
                traceback("run()", "subprocess.CalledProcessError: Command 'x' returned non-zero"),
            ],
            "unexpected",
        ),
    ],
)
def test_the_cause_is_the_line_that_explains_and_no_other(lines, error_class):
    found = diagnose(stderr="\n".join(lines), exit_code=1)
    assert (found.error_class, found.cause) == (error_class, lines[0].strip())


@pytest.mark.parametrize(
    ("code", "command", "error_class"),
    [
        (41, "gemini -p hi", "auth"),
        (173, "npx @google/gemini-cli@1.0 -p hi", "rate_limit"),
        (41, "make", "unexpected"),
        (173, "", "unexpected"),
    ],
)
def test_an_exit_code_means_something_only_for_its_program(code, command, error_class):
    assert diagnose(exit_code=code, kind="agent", command=command).error_class == error_class


@pytest.mark.parametrize(
    ("code", "error_class"),
    [
        ("json.load(open('fixtures.json'))", "setup"),
        ("json.loads(Path('config.json').read_text())", "setup"),
        ("json.loads(reply.text)", "invalid_output"),
    ],
)
def test_only_json_from_a_model_is_asked_for_again(code, error_class):
    assert diagnose(stderr=traceback(code, JSON_ERROR)).error_class == error_class


def test_a_corrupt_file_is_not_retried_as_an_exception_either(tmp_path):
    (path := tmp_path / "fixtures.json").write_text("{")
    with pytest.raises(json.JSONDecodeError) as raised, path.open() as file:
        json.load(file)
    error = nexuscore.convert_http_error_to_nexus_error(raised.value)
    assert type(error) is nexuscore.SetupError
    assert not isinstance(error, nexuscore.UnexpectedSystemError)


@pytest.mark.parametrize(
    "stderr",
    [
        "Installing the agent...\ncurl: (22) The requested URL returned error: 403",
        "npm error code E403\nnpm error 403 Forbidden - GET https://example.com/a",
        "httpx.ConnectError: [SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed",
    ],
)
def test_trouble_with_the_setup_is_not_blamed_on_the_provider(stderr):
    assert diagnose(stderr=stderr, exit_code=1).error_class == "setup"


def test_advice_comes_from_the_rule():
    assert "--max-turns" in diagnose(stderr="Error: Reached max turns (5)").advice
    assert "budget" in diagnose(stderr="Error: Exceeded USD budget (0.01)").advice


@pytest.mark.parametrize(
    "log",
    [
        "Error: 402 Payment Required\nclosing the stream\nError: Upstream error",
        "402 Insufficient Balance\nError: Upstream error",
        "Error: 402 Payment Required\nProviderError: Upstream error",
        "ERROR status 402\n" + traceback("run()", "RuntimeError: Provider returned error"),
        '{"type":"error","message":"HTTP 402"}\n'
        '{"type":"turn.failed","error":{"message":"Upstream error"}}',
    ],
)
def test_a_vague_last_error_does_not_hide_the_refusal_above_it(log):
    found = diagnose(stderr=log, exit_code=1)
    assert found.error_class == "quota"
    assert "402" in found.cause


def test_a_refusal_that_was_left_behind_is_not_blamed():
    log = "Error: 402 Payment Required\nFalling back to another provider\nError: Upstream error"
    assert diagnose(stderr=log, exit_code=1).error_class == "server_error"


@pytest.mark.parametrize(
    ("line", "error_class"),
    [
        ("Error: Authentication failed or timed out", "auth"),
        ("Error: timed out waiting for the OAuth callback", "auth"),
        ("Error: Request failed or timed out", "timeout"),
        ("Error: Run budget exhausted: 1 of 1 model requests used", "agent_limit"),
        ("Error: the session budget of $5 was exceeded", "agent_limit"),
        ("Error: Budget has been exceeded for this team", "quota"),
        ("docker.errors.APIError: 400 Client Error: Bad Request", "setup"),
        ("Error: 500 Server Error for http+docker://localhost/containers/a/start", "setup"),
        ("Error response from daemon: Get https://example.com: TLS handshake timeout", "timeout"),
        ("Error code: 500 - {'message': 'undefined is not a function'}", "server_error"),
    ],
)
def test_a_loose_word_does_not_decide(line, error_class):
    assert diagnose(stderr=line, exit_code=1).error_class == error_class
