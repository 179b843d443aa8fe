"""Find the error that ended a process, and name its class."""

from nexuscore.diagnosis.classify import diagnose
from nexuscore.diagnosis.project_rules import RuleError, local_rules, parse_rules
from nexuscore.diagnosis.result import Diagnosis
from nexuscore.diagnosis.rule import Rule

__all__ = ["Diagnosis", "Rule", "RuleError", "diagnose", "local_rules", "parse_rules"]
