import pytest

from tests.support.imports import Imported, written

CLEAN = """\
run_id,status,started_at,task,input_tokens,cost_usd
a,succeeded,2026-01-13T09:00:00,修正,4100,0.0123
b,not_fixed,2026-02-03T21:30:00,"review, deep",12,1234.5
"""
HEADER = "run_id,status,started_at,task,input_tokens,cost_usd\n"
SAVED_AS = {
    "German Excel": """\ufeffsep=;\r
Läufe im Januar;;;;;\r
;;;;;\r
Run ID;STATUS; Started At ;Task;Input tokens;Cost (USD)\r
a;succeeded;13.01.2026 09:00;修正;4.100;0,0123\r
;;;;;\r
b;Not fixed;03.02.2026 21:30;review, deep;12;1.234,50 $\r
Summe;;;;4.112;1.234,51\r
""",
    "American Excel": HEADER
    + 'a,succeeded,1/13/26 9:00 AM,修正,"4,100",$0.0123\n'
    + 'b,not_fixed,2/3/26 9:30 PM,"review, deep",12,"$1,234.50"\n'
    + 'Total,,,,"4,112",\n',
    "pandas": ",runId,status,startedAt,task,inputTokens,costUsd\n"
    "0,a,succeeded,2026-01-13 09:00:00,修正,4100.0,1.23e-02\n"
    '1,b,not_fixed,2026-02-03 21:30:00,"review, deep",12.0,1234.5\n',
    "tabs and serial dates": HEADER.replace(",", "\t")
    + "a\tsucceeded\t46035.375\t修正\t４１００\t.0123\n"
    + "b\tnot_fixed\t46056.8958333333\treview, deep\t12\t1\u00a0234.5\n",
    "two files joined and padded": HEADER
    + '="a", succeeded , 2026/1/13 9:00 , "修正" , 4100 , 0.0123\n'
    + HEADER
    + 'b,not_fixed,"Feb 3, 2026 9:30 pm","review, deep",12,1234.5,,\n',
}


@pytest.fixture
def csv(tmp_path):
    def read(text, saved_in="utf-8", **options):
        return Imported(written(tmp_path / "runs.csv", text, saved_in), **options)

    return read


@pytest.mark.parametrize("name", SAVED_AS)
def test_file_as_people_save_it_gives_the_clean_result(csv, name):
    saved = csv(SAVED_AS[name])
    assert saved.problems == 0
    assert [r | {"status": r["status"].lower()} for r in saved.reports] == csv(CLEAN).reports


@pytest.mark.parametrize("saved_in", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("flag", [None, "cp932"])
def test_byte_order_mark_states_the_encoding(csv, saved_in, flag):
    assert csv(f"\ufeff{CLEAN}", saved_in, encoding=flag).reports == csv(CLEAN).reports


@pytest.mark.parametrize("saved_in", ["utf-16-le", "utf-16-be", "utf-32"])
def test_wide_unicode_needs_no_flag(csv, saved_in):
    assert csv(CLEAN, saved_in).reports == csv(CLEAN).reports


@pytest.mark.parametrize("encoding", ["cp932", "euc_jp"])
def test_other_encoding_needs_the_flag_that_the_message_names(csv, encoding):
    unnamed = csv(CLEAN, encoding)
    assert "--encoding" in unnamed.said[0]
    assert "a" not in unnamed.run_ids
    assert csv(CLEAN, encoding, encoding=encoding).reports == csv(CLEAN).reports


@pytest.mark.parametrize(
    ("spelling", "meaning"),
    [
        ("2026年1月13日(火) 午後3時05分", "2026-01-13T15:05:00"),
        ("令和8年1月13日 15:05:09", "2026-01-13T15:05:09"),
        ("R8.1.13", "2026-01-13T00:00:00"),
        ("２０２６／０１／１３ １５：０５ JST", "2026-01-13T15:05:00+09:00"),
        ("Tue, 13 Jan 2026 15:05:00 -0530", "2026-01-13T15:05:00-05:30"),
        ("January 13th, 2026 at 12:05 a.m.", "2026-01-13T00:05:00"),
        ("2026/01/13 (Tue) 15:05 (JST)", "2026-01-13T15:05:00+09:00"),
        ("Tue Jan 13 2026 15:05:00 GMT-0800 (Pacific Standard Time)", "2026-01-13T15:05:00-08:00"),
        ("13-Jan-26", "2026-01-13T00:00:00"),
        ("03.04.2026", "2026-04-03T00:00:00"),
        ("2026-01-13 15:05:00.25 UTC", "2026-01-13T15:05:00.250000Z"),
        ("13. 1. 2026 15:05", "2026-01-13T15:05:00"),
        ("26年1月13日 午前12時05分", "2026-01-13T00:05:00"),
        ("15:05 13/01/2026 utc+9", "2026-01-13T15:05:00+09:00"),
        ("Tue Jan 13 15:05:00 UTC 2026", "2026-01-13T15:05:00Z"),
        ("Tues 13/01/2026 15:05 PM", "2026-01-13T15:05:00"),
        ("20260113", "2026-01-13T00:00:00"),
        ("20260113150500", "2026-01-13T15:05:00"),
        ("1768316700", "2026-01-13T15:05:00Z"),
        ("1768316700500", "2026-01-13T15:05:00.500000Z"),
    ],
)
def test_dates_are_read_as_they_are_spelled(csv, spelling, meaning):
    assert csv(f"run_id;status;started_at\na;passed;{spelling}").reports[0]["started_at"] == meaning


def test_ambiguous_dates_are_named_once_and_settled_by_the_flag(csv):
    text = "run_id,status,started_at\n" + "".join(f"r{n},passed,0{n}/04/2026\n" for n in (1, 2, 3))
    unsettled = csv(text)
    assert unsettled.reports == []
    assert unsettled.said[0].endswith(
        "runs.csv:2: started_at: 01/04/2026 is ambiguous: "
        "it can be 1 April 2026 (--date-order dmy) or 4 January 2026 (--date-order mdy)"
    )
    assert "3 rows" in unsettled.said[1]
    assert csv(text, date_order="mdy").reports[0]["started_at"] == "2026-01-04T00:00:00"


def test_a_later_row_settles_the_order_of_an_earlier_one(csv):
    text = "run_id,status,started_at\na,passed,03/04/2026\nb,passed,13/04/2026\n"
    assert csv(text).reports[0]["started_at"] == "2026-04-03T00:00:00"


def test_rows_that_contradict_each_other_settle_nothing(csv):
    rows = ["a,passed,13/04/2026", "b,passed,04/14/2026", "c,passed,03/04/2026"]
    result = csv("\n".join(["run_id,status,started_at", *rows]))
    assert result.run_ids == ["a", "b"]
    assert "--date-order" in result.said[0]


def test_ambiguous_amount_is_settled_by_the_flag(csv):
    text = "run_id;status;cost_usd\na;passed;1,234\n"
    assert "1234 (--decimal point) or 1.234 (--decimal comma)" in csv(text).said[0]
    assert csv(text, decimal="comma").reports[0]["cost_usd"] == 1.234


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1.2E+11,passed,,", "rounded by a spreadsheet"),
        ("x,great,,", "status: must be one of"),
        (",passed,,", "run_id: is required"),
        ("x,passed,1.77E+09,", "not a date"),
        ("x,passed,2026-02-30,", "not a date"),
        ("x,passed,2026/01/13 09:00 EST,", "not a date"),
        ("x,passed,2026/01/13 09:00 (PST),", "not a date"),
        ("x,passed,January 2026,", "not a date"),
        ("x,passed,09:00,", "not a date"),
        ("x,passed,13/13/2026,", "not a date"),
        ("sum-check-7,,,", "status: is required"),
        ("x,passed,,¥120", "not in US dollars"),
        ("x,passed,,0,5", "more cells than the header"),
        ('x,"passed,,', "quotation mark"),
        ("a,failed,,", "belongs to a different run"),
    ],
)
def test_bad_row_is_named_by_its_line_and_stops_no_other(csv, row, reason):
    result = csv(f"Title\nrun_id,status,started_at,cost_usd\na,passed,,\n{row}\nb,passed,,\n")
    assert result.run_ids == ["a", "b"]
    [problem] = result.said
    assert "runs.csv:4: " in problem
    assert reason in problem


def test_other_columns_become_labels_and_details(csv, api):
    result = csv(
        "run_id,status,label.prompt,Retry count,Last error class,Ticket,duration_s,started_at\n"
        "a,failed,v7,2,Rate limit,T-1,1.5,2026-01-13\n"
    )
    run = result.into(api)
    assert (run["retry_count"], run["failure_class"], run["duration_s"]) == (2, "rate_limit", 1.5)
    assert (run["labels"], run["details"]["Ticket"]) == ({"prompt": "v7"}, "T-1")
    assert "kept under details: Ticket" in result.said[0]


def test_time_without_a_zone_is_in_the_servers(csv, api, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    run = csv("run_id,status,started_at\na,passed,2026/1/13 9:00\n").into(api)
    assert run["started_at"] == "2026-01-13T00:00:00Z"


@pytest.mark.parametrize(("cell", "meaning"), [("true", True), ("FALSE", False), ("-", None)])
def test_verified_is_read_as_a_check(csv, api, cell, meaning):
    run = csv(f"run_id,status,Verified,Warnings\na,passed,{cell},Empty_answer\n").into(api)
    assert (run["verified"], run["warnings"]) == (meaning, ["empty_answer"])


def test_verified_that_is_no_flag_is_named(csv):
    [problem] = csv("run_id,status,verified\na,passed,maybe\n").said
    assert problem.endswith("runs.csv:2: verified: maybe is neither true nor false")


def test_attempts_take_the_statuses_that_runs_do(csv, api):
    attempts = '"[{""status"": ""Failure""}, {""status"": ""success""}]"'
    run = csv(f"run_id,status,attempts\na,success,{attempts}\n").into(api)
    assert [attempt["status"] for attempt in run["attempts"]] == ["failed", "succeeded"]
