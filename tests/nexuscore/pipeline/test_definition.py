import pytest

from nexuscore.pipeline.definition import read_pipeline
from tests.support.secrets import leaks, openai_key

STAGE = '[[stage]]\nname = "a"\ncommand = ["true"]\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "p.toml").write_bytes(text.encode(encoding))
        return read_pipeline(tmp_path / "p.toml")

    return read


def test_every_key_reaches_the_stage(read):
    keys = 'kind = "llm"\nexpect_json = true\ntimeout = 5\nretry_timeouts = true\nmax_retries = 4\n'
    keys += 'base_delay = 0.5\nfallback = [["b", "-q"]]\noptional = true\n'
    stage = read(STAGE + keys)[0].stage()
    assert [(c.argv, c.timeout_s) for c in stage.commands] == [(["true"], 5), (["b", "-q"], 5)]
    assert (stage.options.kind, stage.options.expect_json, stage.optional) == ("llm", True, True)
    policy = stage.policy
    assert (policy.max_retries, policy.base_delay, policy.retry_timeouts) == (4, 0.5, True)


def test_file_saved_on_windows_reads_the_same(read):
    assert read(STAGE.replace("\n", "\r\n"), "utf-8-sig") == read(STAGE)
    with pytest.raises(ValueError, match="must be saved as UTF-8"):
        read(STAGE, "utf-16")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no [[stage]]"),
        ("[[stage]", "line 1"),
        (STAGE.replace("[[stage]]", "[stage]"), "double brackets"),
        (STAGE.replace("stage", "stages"), "'stages' is unknown"),
        (STAGE.replace('["true"]', '"true"'), "stage 1 ('a'): command must be a list"),
        (STAGE.replace('["true"]', '[""]'), "the command is empty"),
        (STAGE.replace('name = "a"', ""), "stage 1: name is missing"),
        (STAGE + "max_retry = 1", "did you mean 'max_retries'"),
        (STAGE + "max_retries = true", "max_retries must be a whole number"),
        (STAGE + "timeout = nan", "timeout must be a number"),
        (STAGE + 'fallback = ["b", "-q"]', "fallback must be a list of commands"),
        (STAGE + 'kind = "test"', "llm, agent, sandbox or patch"),
        (STAGE + 'input = "a"', "not an earlier stage"),
        (STAGE * 2, "stage 2 ('a'): an earlier stage has this name"),
    ],
)
def test_mistake_is_named(read, text, words):
    with pytest.raises(ValueError, match=r"p\.toml") as raised:
        read(text)
    assert words in str(raised.value)


def test_credential_in_a_stages_name_is_not_repeated(tmp_path):
    key, file = openai_key(), tmp_path / "p.toml"
    file.write_text(f'[[stage]]\nname = "{key}"\ncommand = ["true"]')
    with pytest.raises(ValueError, match="looks like a credential") as refusal:
        read_pipeline(file)
    assert not leaks(key, str(refusal.value))
