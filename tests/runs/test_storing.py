from django.db import connection

from tests.support.reports import failed, report, succeeded


def statements_for(api, count):
    attempts = [failed(stderr="TimeoutError: timed out"), succeeded(input_tokens=5, model="m")]
    reports = [report(f"{count}-{n}", attempts=attempts, labels={"a": "b"}) for n in range(count)]
    statements = []

    def note(execute, sql, *rest):
        statements.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        assert {result["status"] for result in api.batch(reports).json()["results"]} == {201}
    return len(statements)


def test_a_batch_makes_no_query_for_each_report(api):
    statements_for(api, 1)
    assert statements_for(api, 100) == statements_for(api, 2)
