"""An agent's flip, a judge's and a harness's are planted in one suite, and each must get the blame."""

import json
import re
from collections import Counter

import flipwatch
from flipwatch.core.explain.case import explain_case
from flipwatch.core.store.experiment import ExperimentFile
from tests.model_server import Say
from tests.projects import SAYS_YES, python_arm

AGENT = """
    import json, os, urllib.request
    def answer(text, trial):
        body = json.dumps({"model": "sim", "messages": [{"role": "user", "content": text}]}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            message = json.load(reply)["choices"][0]["message"]
        if text == "harness":  # state that leaks from one trial into the next
            with open("leak", "a") as leak:
                leak.write("x")
            if os.path.getsize("leak") % 4 == 0:
                return ""
        return message["content"] or "cancelled"
"""


def test_each_planted_flip_is_attributed_to_its_cause(project, server):
    asked = Counter()

    def answer(request):
        judging = request.body["model"] == "judge"
        case = re.search("agent|judge|harness", request.body["messages"][-1]["content"])[0]
        asked[judging, case] += 1
        wavers = asked[judging, case] % 2 == 0
        if judging:
            return Say(json.dumps({"verdict": "fail" if case == "judge" and wavers else "pass"}))
        return Say(tool="cancel") if case == "agent" and wavers else Say()

    server.answer = answer
    project.write("agent.py", AGENT)
    judge = f'[[checks]]\nkind = "judge"\nrubric = "Fine."\nbase_url = "{server.url}"\nmodel = "judge"\n'
    cases = [{"id": name, "input": name} for name in ("agent", "judge", "harness")]
    arm = python_arm(more=f'upstream = "{server.url}"')
    assert project.suite(arm, SAYS_YES + judge, cases, repeat=6, concurrency=1).run().arms[0].flipping == 3
    flipwatch.control(project.out)
    flipwatch.rejudge(project.out, repeat=2)
    with ExperimentFile(project.out) as experiment:
        causes = [explain_case(experiment, 0, case).causes for case in range(3)]
    assert causes == [["agent"], ["judge"], ["harness"]]
