import json
import random
import sqlite3
import string
import sys
from contextlib import closing

import pytest
import zstandard

import flipwatch
from flipwatch.core.reports import FORMATS
from flipwatch.core.secrets import Secrets
from tests.model_server import Raw, Say
from tests.projects import SAYS_YES, command_arm, model_arm

KEY = "Zq7/very+secret-0123456789"
HALVES = KEY[:10], KEY[-10:]


@pytest.fixture(autouse=True)
def no_hints(monkeypatch):
    """pytest puts each test's parameters in the environment, where they would be learnt."""
    learn = Secrets.add_named
    skip = "PYTEST_CURRENT_TEST"
    monkeypatch.setattr(
        Secrets, "add_named", lambda self, named: learn(self, {k: v for k, v in named.items() if k != skip})
    )


def everything_written(project):
    with closing(sqlite3.connect(project.out)) as database:
        blobs = [
            blob for row in database.execute("SELECT trace, fixtures FROM traces") for blob in row if blob
        ]
    stored = project.out.read_bytes() + b"".join(map(zstandard.decompress, blobs))
    return stored.decode(errors="replace")


def assert_clean(text):
    assert not [half for half in HALVES if half in text]


@pytest.mark.parametrize("stream", ["false", "true"])
def test_a_key_that_a_server_echoes_is_nowhere(project, server, monkeypatch, stream):
    monkeypatch.setenv("ODDLY_NAMED", KEY)
    cut_at_the_key = "x" * (4000 - 25) + KEY
    server.script(Say(f"yes {KEY}", model=KEY), Raw(400, cut_at_the_key), Raw(401, f"bad key {KEY}"))
    project.suite(model_arm(server.url, more=f'api_key_env = "ODDLY_NAMED"\nstream = {stream}'), repeat=3)
    done = project.cli("run", "suite.toml", "--out", project.out, "--concurrency", 1)
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert project.trace().output == "yes [redacted]"
    assert_clean(done.stdout + done.stderr + everything_written(project))
    if stream == "false":
        assert_clean(project.cli("fixtures", project.out).stdout)
        assert_clean("".join(project.cli("report", project.out, "--format", name).stdout for name in FORMATS))


def test_a_key_that_only_the_agent_holds_is_learnt_as_it_passes(project, server):
    project.write("key.txt", KEY)
    project.write(
        "agent.py",
        """
        import os, sys, urllib.request
        key = open("key.txt").read()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        urllib.request.urlopen(urllib.request.Request(url, b"{}", {"authorization": "Bearer " + key})).read()
        print("yes", key)
        print(key, file=sys.stderr)
        """,
    )
    assert project.suite(command_arm(more=f'upstream = "{server.url}"')).run().arms[0].passed == 1
    assert_clean(everything_written(project))


def test_a_key_spelt_out_in_the_suite_is_not_stored_and_resume_still_works(project, server):
    project.suite(model_arm(server.url, more=f'headers = {{ x-api-key = "{KEY}" }}'), SAYS_YES).run()
    assert flipwatch.resume(project.out, repeat=2).arms[0].passed == 2
    assert [request.headers["x-api-key"] for request in server.seen] == [KEY, KEY]
    assert_clean(everything_written(project))


def test_a_repeated_commands_keys_are_not_stored(project, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", KEY)
    project.cli("run", "--repeat", 1, "--out", project.out, "--", "sh", "-c", "echo $SOME_TOKEN")
    assert project.trace().output == "[redacted]\n"
    project.out.unlink()
    monkeypatch.delenv("SOME_TOKEN")
    done = project.cli("run", "--repeat", 1, "--out", project.out, "--", "echo", f"--api-key={KEY}")
    assert_clean(done.stdout + done.stderr + everything_written(project))


def test_opening_an_experiment_runs_none_of_its_code(project):
    project.write("agent.py", "open('ran', 'w')\nprint('yes \\x1b[2J')")
    project.suite(command_arm()).run()
    (project.folder / "ran").unlink()
    printed = [project.cli(command, project.out).stdout for command in ("report", "watch", "gate", "plan")]
    assert all(printed[:3]) and not (project.folder / "ran").exists()


@pytest.mark.parametrize(
    "arm",
    [
        {"command": ["curl", "-H", f"Authorization: Bearer {KEY}"]},
        {"command": ["sh", "-c", f"MY_TOKEN='{KEY}' agent"]},
        {"command": ["agent", "--key", KEY]},
        {"body": {"api_key": KEY}},
        {"url": f"http://127.0.0.1/?token={KEY}"},
    ],
)
def test_a_key_is_found_wherever_an_arm_spells_it_out(arm):
    secrets = Secrets()
    secrets.add_from_suite({"arms": {"a": arm}})
    assert secrets.clean_text(f"<{KEY}>") == "<[redacted]>"


def test_ordinary_words_are_not_taken_for_keys(tmp_path):
    (tmp_path / ".env").write_text("# API key: generate one\nTABLE_KEY=category")
    arm = {"params": {"prompt_cache_key": "triage-v2"}, "command": ["agent", "--order-key", "priority"]}
    secrets = Secrets()
    secrets.add_from_dotenv(tmp_path)
    secrets.add_from_suite({"arms": {"a": arm}, "cases": [{"context": ["secret: customer"]}]})
    text = "generate category triage-v2 priority customer"
    assert secrets.clean_text(text) == text


def test_a_dotenv_file_is_read_and_a_placeholder_left_alone(tmp_path):
    (tmp_path / ".env").write_text(f'POSTGRES_PASSWORD=postgres\nexport SEARCH_API_KEY = "{KEY}"\n')
    secrets = Secrets()
    secrets.add_from_dotenv(tmp_path / "suites")
    assert secrets.clean_text(f"postgres {KEY} task-{'a1' * 20} sk-{'a1' * 20}").count("[redacted]") == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("COSMOS_PRIMARY_KEY", KEY), ("REDIS_CACHE_KEY", KEY), ("MY_KEY", "qwhzkvbnrtplmsdxcfgj")],
)
def test_a_long_key_is_a_secret_however_harmless_its_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert Secrets().clean_text(value) == "[redacted]"


def test_a_repeated_commands_dotenv_keys_are_not_stored(project):
    project.write(".env", f"SEARCH_API_KEY={KEY}")
    project.cli("run", "--repeat", 1, "--out", project.out, "--", "cat", ".env")
    assert project.trace().output == "SEARCH_API_KEY=[redacted]"


def cleaned(text, dotenv, folder):
    (folder / ".env").write_text(dotenv)
    secrets = Secrets()
    secrets.add_from_dotenv(folder)
    return secrets.clean_text(text)


@pytest.mark.parametrize(
    ("entry", "secret"),
    [
        ("SEARCH_KEY   =   {}", KEY),
        ("export DB_PASSWORD='{}' # staging", "correct horse battery"),
        ('DB_PASSWORD="{}"', "pa55 #word'x"),
        (
            'SIGNING_KEY="-----BEGIN X-----\n{}\nQUJDREVGR0hJSktM\n-----END X-----"',
            "MIIEvQIBADANBgkqhkiG9w0B",
        ),
        ("GITHUB_PAT={}", "blue-whale-42"),
        ("DB_PASS={}", "hunter2"),
        ("PGPASSWORD={}", "supersecret"),
        ("\ufeffAPI_KEY_PROD={}\r\n", "blue-whale-42"),
        ("DATABASE_URL=postgresql://app:{}@db/app", "p@ss/w0rd"),
        ("DATABASE_URL=postgresql://app:p%40ssw0rd@db/app", "p@ssw0rd"),
        ("P=blue-whale-42\nDATABASE_URL=postgresql://app:${{P}}@db/app", "blue-whale-42"),
        ("SENTRY_DSN=https://{}@o1.ingest.example/42", "9f86d081884c7d659a2feaa0c55ad015"),
        ("DSN=app:{}@tcp(db:3306)/app", "blue-whale-42"),
        ("DSN=Server=db;Uid=app;Password={};Encrypt=yes", "blue-whale-42"),
        ('DSN="host=db password={} dbname=app"', "blue-whale-42"),
        ("""ACCOUNT='{{"client_secret": "{}"}}'""", "blue-whale-42"),
        ("SLACK_WEBHOOK={}", "https://hooks.example/services/T0/B0/a8Fk2Lq9Zx7Cv4Bn1Mm5Qw3E"),
        ("WEATHER={}", "a8Fk2Lq9Zx7Cv4Bn1Mm5Qw3E"),
        ("a line that is no entry\nMY_KEY={}", "super-secret-value"),
    ],
)
def test_a_dotenv_entry_is_found_however_it_is_written(tmp_path, capsys, entry, secret):
    assert cleaned(f"<{secret}>", entry.format(secret), tmp_path) == "<[redacted]>"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ("DATABASE_URL=postgresql://user:password@db/app", "reset your password at x://user:password@db"),
        ("SECRETS_MANAGER_ENV=production", "ready for production"),
        ("SECRET_STORE=us-east-1", "in us-east-1"),
        ("DB_PASSWORD=sunshine", "a day of sunshine"),
        ("OPENAI_API_KEY=anything", "anything else?"),
        ("AUTH=api_key\nCOST_PER_TOKEN=0.000015", '{"api_key": 0.000015}'),
        ("OPENAI_API_KEY=sk-test\nOTHER_API_KEY=test-key", "task-testing the latest-keyboard"),
        ("TOKEN_URL=https://login.example/oauth/token", "https://login.example/oauth/token"),
        ("GOOGLE_APPLICATION_CREDENTIALS=/etc/app/account.json", "/etc/app/account.json"),
        ("TOKENIZER_MODEL=claude-3-5-sonnet-20241022", "claude-3-5-sonnet-20241022"),
        ("GIT_SHA=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b", "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"),
        ("EOS_TOKEN=<|endoftext|>\nMAX_TOKENS=10000000", "<|endoftext|> 10000000"),
        ("", "Bearer YOUR_ACCESS_TOKEN_GOES_HERE, sk-learn-is-a-library-for-python-version-3"),
    ],
)
def test_ordinary_text_is_never_replaced(tmp_path, entry, text):
    assert cleaned(text, entry, tmp_path) == text


def test_a_password_that_is_a_word_is_removed_where_it_stands_as_one(tmp_path):
    dotenv = "DB_PASS=sunshine\nURL=redis://app:dragon@cache"
    assert cleaned(f"{dotenv} dragon", dotenv, tmp_path) == (
        "DB_PASS=[redacted]\nURL=redis://app:[redacted]@cache dragon"
    )


@pytest.mark.parametrize("file", ["../.env.local", ".env.production", "agent/tools/.env", "config/prod.env"])
def test_dotenv_files_are_found_above_and_below_the_suite(tmp_path, file):
    path = tmp_path / "suite" / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"SEARCH_KEY={KEY}")
    assert cleaned(KEY, "", tmp_path / "suite") == "[redacted]"


def test_a_workspace_is_read_as_it_stands(tmp_path):
    secrets = Secrets()
    secrets.add_from_workspace(tmp_path)
    (tmp_path / ".env").write_text(f"SEARCH_KEY={KEY}")
    secrets.add_from_workspace(tmp_path)
    assert secrets.found_in({"output": [KEY]})


BODY = "a8Fk2Lq9Zx7Cv4Bn1Mm5Qw3E" * 2


@pytest.mark.parametrize(
    "text",
    [
        *(f"{prefix}{BODY}" for prefix in ("sk-", "ghp_", "github_pat_", "AIza", "hf_", "xoxb-", "sk_live_")),
        f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}",
        f"-----BEGIN PRIVATE KEY-----\n{BODY}\n{BODY}\nQw==\n-----END PRIVATE KEY-----",
        f"Authorization: Bearer {BODY}",
        f"GET /v1/models?alt=sse&key={BODY}",
        f"amqp://app:{BODY}@queue",
    ],
)
def test_a_key_is_known_by_its_look_even_inside_json(text):
    text = f'It said:\n{text}\n"{text}"'
    plain, in_json = Secrets().clean_text(text), Secrets().clean_text(json.dumps([text]))
    assert BODY[:12] not in plain
    assert json.loads(in_json) == [plain]


def test_headers_and_query_strings_are_learnt():
    secrets = Secrets()
    secrets.add_named({"Helicone-Auth": "Bearer blue-whale-42", "x-request-id": BODY, "accept": "text/plain"})
    secrets.add_from_url("/v1/chat?api-version=2024-10-21&api-key=red%2Bfox-77")
    text = f"blue-whale-42 red+fox-77 red%2Bfox-77 2024-10-21 text/plain {BODY}"
    assert secrets.clean_text(text) == f"{'[redacted] ' * 3}2024-10-21 text/plain {BODY}"


def test_any_of_many_values_is_found_at_any_place_and_depth():
    luck, secrets = random.Random(0), Secrets()
    letters = string.ascii_letters + string.digits + '/+"\\é'
    values = [f"t0{''.join(luck.choices(letters, k=luck.randint(4, 30)))}9" for _ in range(300)]
    for value in values:
        secrets.add(value)
    for value in values:
        before, after = "." * luck.randint(0, 17), "." * luck.randint(0, 9)
        assert secrets.clean_text(before + value + after) == f"{before}[redacted]{after}"
        arguments = json.dumps({"query": before + value})
        (body,) = secrets.clean([json.dumps({"arguments": arguments})], list[str])
        assert json.loads(json.loads(body)["arguments"]) == {"query": f"{before}[redacted]"}
    record = ["nothing to remove"]
    assert secrets.clean(record, list[str]) is record


def test_a_key_in_a_calls_query_or_in_a_workspaces_dotenv_is_not_stored(project, server):
    project.write("make.py", "open('.env', 'w').write('DB_PASS = ' + 'blue-' + 'whale-42')")
    project.write(
        "agent.py",
        f"""
        import os, urllib.request
        key = "{KEY[::-1]}"[::-1].replace("+", "%2B")
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions?api-key=" + key
        urllib.request.urlopen(url, b"{{}}").read()
        print("yes", open(".env").read().split()[-1])
        """,
    )
    setup = json.dumps([sys.executable, str(project.folder / "make.py")])
    more = f'upstream = "{server.url}"\nworkspace = true\nsetup = {setup}'
    assert project.suite(command_arm(project.folder / "agent.py", more=more)).run().arms[0].passed == 1
    assert project.trace().output.strip() == "yes [redacted]"
    assert_clean(everything_written(project))


@pytest.mark.parametrize(("password", "redacted"), [("password", 0), ("blue-whale-42", 2)])
def test_redaction_fails_no_control(project, server, password, redacted):
    project.write(".env", f"DATABASE_URL=postgresql://user:{password}@db/app")
    server.script(*[Say(f"reset your {password}")] * 2)
    checks = '[[checks]]\nkind = "regex"\nvalue = "your (pass|blue)"'
    assert project.suite(model_arm(server.url), checks, repeat=2).run().arms[0].passed == 2
    control = json.loads(project.cli("control", project.out, "--json").stdout)["arms"][0]["control"]
    assert (control["replays"], control["failures"], control["redacted"]) == (2, 0, redacted)


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("LANGTRACE_API_KEY", "k3y-abcd-9911", "k3y-abcd-9911"),
        ("AUTH_HEADER", "Basic dXNlcjpwYXNz", "dXNlcjpwYXNz"),
        ("DB_PASS_PROD", "$ecureP4ss2024", "$ecureP4ss2024"),
        ("ODBC", "Server=x;UID=sa;PWD=Tr0ub4dor3x;", "Tr0ub4dor3x"),
        ("AWS_SECRET_ACCESS_KEY", "/" + "Abcd/" * 7 + "efgh", "/" + "Abcd/" * 7 + "efgh"),
        ("OPENAI_API_KEY", "not needed", ""),
        ("SORT_KEY", "createdAt", ""),
        ("TOKEN_ENCODING", "cl100k_base", ""),
    ],
)
def test_a_name_is_read_by_its_words(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert Secrets().clean_text(f"it is {secret or value}.") == f"it is {'[redacted]' if secret else value}."
