"""Find the error that ended a process, and name its class."""

from nexuscore.core.diagnosis.classify import diagnose
from nexuscore.core.diagnosis.project_rules import RuleError, local_rules, parse_rules
from nexuscore.core.diagnosis.result import Diagnosis
from nexuscore.core.diagnosis.rule import Rule

__all__ = ["Diagnosis", "Rule", "RuleError", "diagnose", "local_rules", "parse_rules"]
