import json

from tools import ci

_REPORT = """<testsuites><testsuite>
  <testcase name="passes"/>
  <testcase name="skips"><skipped/></testcase>
  <testcase name="is_disabled" status="notrun"/>
  {}
</testsuite></testsuites>"""


def _count(folder, status, more_cases=""):
    report = folder / "a report.xml"
    report.write_text(_REPORT.format(more_cases))
    result = {"status": status, "testActionOutput": [{"name": "test.xml", "uri": report.as_uri()}]}
    events = folder / "events.json"
    events.write_text(f"{json.dumps({'progress': {}})}\n{json.dumps({'testResult': result})}\n")
    return ci.count_cases(events)


def test_skipped_cases_do_not_count_as_passed(tmp_path):
    assert _count(tmp_path, "PASSED") == {"passed": 1, "skipped": 2}


def test_failures_and_errors_both_count(tmp_path):
    cases = "<testcase><failure/></testcase><testcase><error/></testcase>"
    assert _count(tmp_path, "FAILED", cases) == {"passed": 1, "skipped": 2, "failed": 2}


def test_a_program_that_fails_after_a_clean_report_counts(tmp_path):
    assert _count(tmp_path, "FAILED")["failed"] == 1
