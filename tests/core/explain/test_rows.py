from flipwatch.core.explain.rows import Relation, read_passages, side_by_side
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.explain.steps import count_calls, numbered_steps
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.trace import Attempt, FileChange, RequestDifference, Step, Trace
from tests.core.explain.sources import MemorySource


def rows(*traces):
    source = MemorySource([(Outcome.PASS, trace) for trace in traces])
    return side_by_side(*(read_passages(source, TrialAt(0, 0, run + 1)) for run in range(len(traces))))


def texts(trace):
    return {row.left.title: row.left.text for row in rows(trace)}


def test_input_and_output_are_shown_once_unless_a_side_needs_its_own():
    steps = [Step("user", "Hi?", call=1), Step("assistant", "Hello.", call=1)]
    plain, edited = Trace("Hi?", None, "Hello.", steps, calls=1), Trace("Hi?", None, "HELLO", steps, calls=1)
    assert list(texts(plain)) == ["pass", "user (input)", "call 1: assistant (output)", "measured"]
    [output] = [row for row in rows(plain, edited) if row.left.title == "output"]
    assert (output.left.text, output.right.text) == ("Hello.", "HELLO")


def test_only_failed_attempts_are_listed_and_calls_are_counted():
    attempts = [Attempt(1, "rejected", "HTTP 401: no key", 401), Attempt(1), Attempt(2)]
    shown = texts(Trace(attempts=attempts, calls=2))
    assert shown["failed attempts"] == "rejected, 1.0 s: HTTP 401: no key"
    assert shown["measured"].startswith("calls: 2\n")


def test_roles_changed_prompts_files_and_differing_requests_are_shown():
    steps = [
        Step("system", "Help.", call=1),
        Step("system", "Play a customer.", call=2, role="user"),
        Step("assistant", "It broke.", call=2, role="user"),
        Step("system", "RETRIEVAL FAILED", call=3),
    ]
    changes = [
        FileChange("a.py", "modified", "@@ -1 +1 @@\n-x\n+y\n"),
        FileChange("b", "added", note="binary"),
    ]
    difference = RequestDifference(3, "messages[2].content", "balance 500", "balance 0")
    shown = texts(Trace(steps=steps, calls=3, changes=changes, more_changes=2, differences=[difference]))
    assert {"system (role user)", "call 2: assistant (role user)", "2 more changed files"} <= shown.keys()
    assert (shown["system (changed)"], shown["added b"]) == ("RETRIEVAL FAILED", "(binary)")
    assert shown["modified a.py"].endswith("-x\n+y")
    assert "balance 0" in shown["call 3 differs from its recording at messages[2].content"]


def test_other_reasoning_is_no_difference_and_another_diff_is_one():
    left, right = (
        Trace(steps=[Step("reasoning", text)], changes=[FileChange("a", "added", text)]) for text in "xy"
    )
    assert [row.relation for row in rows(left, right)[1:3]] == [Relation.INCIDENTAL, Relation.ACTION]


def test_the_calls_of_a_version_1_trace_are_numbered_from_their_times():
    steps = [
        *(Step("user"), Step("assistant", "an example"), Step("user")),
        *(Step("assistant", seconds=1), Step("tool_call"), Step("tool_result"), Step("assistant", seconds=1)),
    ]
    trace = Trace(steps=steps)
    assert ([step.call for step in numbered_steps(trace)], count_calls(trace)) == ([1, 1, 1, 1, 1, 2, 2], 2)
