import json
from decimal import Decimal
from itertools import permutations

import pytest
from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from metrics.rollups.query import tally
from runs.prices import services
from runs.records import load_record
from runs.selectors.selection import Selection
from runs.serializers import exported_report
from tests.support import secrets
from tests.support.reports import failed, make_project, report, store, succeeded
from tests.support.users import make_user, signed_in, text_of

# At the usual price: 600 fresh, 300 read, 100 written and 50 output tokens.
TOKENS = {"input_tokens": 1000, "cache_read_tokens": 300, "cache_write_tokens": 100}
TOKENS |= {"output_tokens": 50}
USED = {"model": "own", **TOKENS}
USD = (600 * 2 + 300 * 0.5 + 100 * 2 + 50 * 10) / 1e6
SPENT = "cost_nano_usd:succeeded"


def price(project, model="own", input_usd=2):
    amounts = {"input_usd": Decimal(input_usd), "output_usd": Decimal(10)}
    services.set_price(project, model, actor="ann", cache_read_usd=Decimal("0.5"), **amounts)


def cost(run):
    run.refresh_from_db()
    return run.cost_usd, run.cost_estimated


def several(*models):
    doubled = {name: 2 * count for name, count in TOKENS.items()}
    return succeeded(model="own", details={"models": dict.fromkeys(models, TOKENS)}, **doubled)


@pytest.mark.parametrize("priced_first", [True, False])
@pytest.mark.parametrize(
    ("fields", "usd", "estimated"),
    [
        (USED, USD, True),
        (USED | {"cost_usd": 0}, 0, False),
        (USED | {"model": "other"}, None, False),
        ({"model": "own"}, None, False),
        ({"model": "own", "attempts": [failed(**TOKENS), succeeded(**TOKENS)]}, 2 * USD, True),
        ({"attempts": [failed(**USED), succeeded(model="other", cost_usd=1)]}, 1 + USD, True),
        (USED | {"attempts": [succeeded(**USED)]}, USD, True),
        (USED | {"attempts": [succeeded(cost_usd=1)]}, 1, False),
        (USED | {"attempts": [failed(model="other"), succeeded(model="own")]}, None, False),
        ({"attempts": [several("own", "小さい")]}, 2 * USD, True),
        ({"attempts": [several("own", "other")]}, None, False),
        ({"attempts": [succeeded(details={"models": {"own": 1}}, **USED)]}, USD, True),
    ],
)
def test_usage_without_a_cost_gets_an_estimate(project, fields, usd, estimated, priced_first):
    run = None if priced_first else store(project, report(**fields))
    price(project)
    price(project, "小さい")
    run = run or store(project, report(**fields))
    assert cost(run) == (pytest.approx(usd), estimated)


def test_a_senders_cost_wins_in_any_order_of_arrival(project):
    price(project)
    with_cost = {"revision": 1, "attempts": [succeeded(cost_usd=3)]}
    with_tokens = {"revision": 2, "attempts": [succeeded(**USED)]}
    for number, order in enumerate(permutations([with_cost, with_tokens])):
        runs = [store(project, report(str(number), **fields)) for fields in order]
        assert cost(runs[-1]) == (3, False)


def test_changing_or_removing_a_price_moves_the_figures_of_its_project_alone(project):
    elsewhere = store(make_project("other"), report(**USED))
    run = store(project, report(attempts=[succeeded(**USED)]))
    price(project, input_usd=7)
    price(project)
    assert tally(Selection(project))[SPENT] == round(USD * 1e9)
    assert cost(elsewhere) == (None, False)

    services.remove_price(project.prices.get(), actor="ann")
    assert (cost(run), tally(Selection(project))[SPENT]) == ((None, False), 0)


def test_the_newest_runs_change_at_once_and_the_worker_does_the_rest(project, monkeypatch):
    monkeypatch.setattr(services, "BATCH_RUNS", 2)
    store(project, *(report(str(number), **USED) for number in range(5)))
    price(project)
    estimated = project.runs.filter(cost_estimated=True)
    assert {run.run_id for run in estimated.all()} == {"3", "4"}
    services.reprice_runs()
    assert (estimated.count(), project.repricings.count()) == (5, 0)


def test_an_export_gives_the_same_cost_where_there_are_no_prices(project):
    price(project)
    run = store(project, report(attempts=[failed(**USED), succeeded(**USED)]))
    exported = json.dumps(exported_report(load_record(run)), cls=DjangoJSONEncoder)
    copy = store(make_project("other"), json.loads(exported))
    assert cost(copy) == cost(run) == (pytest.approx(2 * USD), True)
    assert copy.retries == run.retries


@pytest.mark.parametrize(("fields", "queries"), [(USED, 1), (USED | {"cost_usd": 1}, 0), ({}, 0)])
def test_a_batch_reads_the_prices_once_and_only_if_it_needs_them(project, fields, queries):
    with CaptureQueriesContext(connection) as made:
        store(project, *(report(str(number), **fields) for number in range(20)))
    assert sum("modelprice" in query["sql"] for query in made) == queries


@pytest.fixture
def admin(project):
    return signed_in(make_user("ann", project=project, role="admin"))


def test_an_admin_sets_edits_and_removes_a_price_and_each_is_audited(project, admin):
    run, url = store(project, report(**USED)), reverse("project-prices", args=[project.slug])
    assert 'href="?model=own"' in text_of(admin.get(url))
    form = {"model": " own ", "input_usd": "2", "output_usd": "10", "cache_read_usd": "0.075"}
    assert "Cache read $0.075" in text_of(admin.post(url, form, follow=True))
    assert 'value="0.075"' in text_of(admin.get(url, {"model": "own"}))
    admin.post(url, form | {"cache_read_usd": "0.5"})
    assert cost(run) == (pytest.approx(USD), True)

    admin.post(reverse("price-remove", args=[project.slug, project.prices.get().pk]))
    assert list(project.audit_entries.order_by("pk").values_list("actor", "action", "detail")) == [
        ("ann", "price.set", "own: input $2.00, output $10.00, cache read $0.075 a million tokens"),
        ("ann", "price.set", "own: input $2.00, output $10.00, cache read $0.50 a million tokens"),
        ("ann", "price.removed", "own"),
    ]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("input_usd", "-1"),
        ("input_usd", "NaN"),
        ("output_usd", ""),
        ("model", "a\nb"),
        ("model", 0),
    ],
)
def test_a_bad_price_is_refused_at_its_field(project, admin, field, value):
    form = {"model": "own", "input_usd": "2", "output_usd": "10"}
    form[field] = secrets.anthropic_key() if value == 0 else value
    answer = admin.post(reverse("project-prices", args=[project.slug]), form)
    assert (list(answer.context["form"].errors), project.prices.count()) == ([field], 0)


def test_suggestions_that_are_cut_are_counted_and_move_up(project, admin):
    store(project, *(report(str(n), **USED | {"model": f"own-{n}"}) for n in range(53)))
    url = reverse("project-prices", args=[project.slug])
    assert "3 rarer models are not shown" in text_of(admin.get(url))

    page = admin.post(url, {"model": "own-52", "input_usd": 1, "output_usd": 1}, follow=True)

    assert "2 rarer models are not shown" in text_of(page)
