import pytest
from pydantic import TypeAdapter

from nexuscore.diagnosis import RuleError, diagnose, local_rules, parse_rules
from nexuscore.diagnosis.rule import Rule, built_in_rules
from nexuscore.taxonomy import ERROR_CLASSES


def rule(pattern="pool is drained", error_class="quota", name="gateway.pool", more=""):
    return f"[[rule]]\nname = '{name}'\nclass = '{error_class}'\npattern = '{pattern}'\n{more}\n"


def diagnosed(stderr, toml):
    found = diagnose(stderr=stderr, exit_code=1, rules=parse_rules(toml))
    return found.error_class, found.rule, found.line


def test_own_rule_comes_before_the_built_in_ones():
    log = "starting\nError: HTTP 429: Pool is drained"
    assert diagnosed(log, rule()) == ("quota", "gateway.pool", 2)


def test_own_rule_finds_a_line_that_does_not_look_like_an_error():
    assert diagnosed("pool is drained\n" + "bye\n" * 50, rule()) == ("quota", "gateway.pool", 1)


def test_own_rule_does_not_revive_what_came_before_the_last_error():
    assert diagnosed("pool is drained\nError: HTTP 401", rule())[0] == "auth"


def test_unless_holds_a_rule_back():
    log = "Error: HTTP 429: pool is drained for a moment"
    assert diagnosed(log, rule(more="unless = 'for a moment'"))[0] == "rate_limit"


@pytest.mark.parametrize(
    ("toml", "reason"),
    [
        (rule(error_class="billing"), "class must be one of"),
        (rule("(unclosed"), "not a valid regular expression"),
        (rule(r"(a)\1"), "not a valid regular expression"),
        (rule(".*"), "matches an empty line"),
        (rule("((a{99}){99}){99}"), "longer than 300"),
        (rule(more="colour = 'red'"), "unknown key 'colour'"),
        (rule(more="advice = 3"), "needs advice, as text"),
        ("[[rule]]\nname = 'gateway.pool'\nclass = 'quota'", "needs pattern, as text"),
        (rule() + rule(), "an earlier rule has this name"),
    ],
)
def test_bad_rule_is_refused_by_name(toml, reason):
    with pytest.raises(RuleError, match=f"^rule 'gateway.pool': .*{reason}"):
        parse_rules(toml)


@pytest.mark.parametrize(
    ("toml", "reason"),
    [
        ("[rule]\nname = 'a'", "start each rule with"),
        ('[[rule]]\npattern = "\\d"', "single quotes"),
        ("".join(rule(name=number) for number in range(101)), "the limit is 100"),
        ("#" * 70_000, "longer than"),
    ],
    ids=["one table", "backslash", "too many", "too long"],
)
def test_bad_file_is_refused_with_the_reason(toml, reason):
    with pytest.raises(RuleError, match=reason):
        parse_rules(toml)


def test_pattern_that_would_stall_a_backtracking_engine_just_misses():
    assert diagnosed("Error: " + "a" * 5000 + "!", rule("(a+)+b$"))[1] == "unrecognised"


def test_rules_come_from_the_argument_then_the_variable_then_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEXUS_RULES", raising=False)
    assert local_rules() == ()
    for name in ("nexus-rules", "variable", "argument"):
        (tmp_path / f"{name}.toml").write_text(rule(name=name), "utf-8-sig", newline="\r\n")
    assert local_rules()[0].name == "nexus-rules"
    monkeypatch.setenv("NEXUS_RULES", "variable.toml")
    assert local_rules()[0].name == "variable"
    assert local_rules("argument.toml")[0].name == "argument"


def test_built_in_rules_hold_values_of_the_declared_types():
    rules = list(built_in_rules().values())
    checker = TypeAdapter(list[Rule], config={"arbitrary_types_allowed": True})
    assert checker.validate_python(map(vars, rules)) == rules
    assert {rule.error_class for rule in rules} <= ERROR_CLASSES.keys()
