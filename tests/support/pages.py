"""Reading the dashboard's pages without a browser."""

import html
import json
import re
from datetime import timedelta
from functools import cache
from itertools import count

from runs.days import start_of, today
from runs.models import Run
from tests.support.reports import failed, report

_numbers = count()


def runs_on(day, *, succeeded=0, failures=0, error_class="sandbox", message="broke", **fields):
    """Reports from noon of a date, or of so many days ago. The failures come last."""
    day = today() - timedelta(days=day) if isinstance(day, int) else day
    attempts = [failed(error_class, message)]
    return [
        report(
            f"run-{next(_numbers)}",
            status,
            started_at=(start_of(day) + timedelta(hours=12, seconds=second)).isoformat(),
            **({"attempts": attempts} if status == "failed" else {}) | fields,
        )
        for second, status in enumerate(["succeeded"] * succeeded + ["failed"] * failures)
    ]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def lister(client):
    """A function from a link to the runs on its list, which must be as many as the list says."""

    @cache
    def listed(url):
        page = client.get(url).content.decode()
        keys = re.findall(r'<tr id="run-(\d+)"', page)
        assert f'data-count="{len(keys)}"' in page, url
        return list(Run.objects.filter(pk__in=keys))

    return listed


class Shown:
    """A page that a signed-in client was given."""

    def __init__(self, client, path, **query):
        response = client.get(path, query, follow=True)
        assert response.status_code == 200
        self.html = response.content.decode()
        main = re.search(r"<main.*</main>", self.html, re.DOTALL)[0]
        self.text = words(re.sub(r"<script.*?</script>", "", main))
        self.links = [
            (words(text), html.unescape(url))
            for url, text in re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', main, re.DOTALL)
        ]

    @property
    def answer(self):
        return words(re.search(r'<p class="answer".*?</p>', self.html, re.DOTALL)[0])

    @property
    def figures(self):
        scripts = re.findall(
            r'<script id="(\w+)" type="application/json">(.*?)</script>', self.html
        )
        return {name: json.loads(figure) for name, figure in scripts}

    def series(self, chart):
        return {trace["name"]: trace for trace in self.figures[chart]["data"] if "name" in trace}
