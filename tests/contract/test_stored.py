"""What users stored with a release opens whole in every later one."""

import json
from contextlib import closing

import pytest

from tests.contract.stored_formats import STORED, answers, only_known, open_database, send
from tests.support.site import Site

pytestmark = pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)


def assert_as_saved(stored, part, site, token):
    expected = json.loads((stored / "answers.json").read_text())[part]
    assert only_known(answers(site, token), expected) == expected


def test_a_database_opens_with_the_same_figures_and_logs(stored, tmp_path):
    with open_database(stored, tmp_path) as site:
        assert_as_saved(stored, "database", site, site.token("kept", ["read", "logs"]))
        site.manage("rollups", "--check")


def test_a_backup_restores_with_the_same_figures_and_logs(stored, tmp_path):
    with closing(Site(tmp_path, migrated=False)) as site:
        site.manage("restore", stored / "site.backup")
        assert_as_saved(stored, "database", site.start(), site.token("kept", ["read", "logs"]))


@pytest.mark.parametrize("part", ["state", "evidence"])
def test_an_outbox_is_delivered_and_evidence_imported_as_before(stored, part, site, tmp_path):
    assert_as_saved(stored, part, site, send(stored, part, site, tmp_path))
