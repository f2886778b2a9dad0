"""Secrets are masked by their name, place or shape, and other text is left alone."""

import subprocess

import pytest

from leaklab import masking
from leaklab.masking import mask, masked_argv, remember
from leaklab.scripts.new.secrets import CaseSecrets


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(masking, "_remembered", set())


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}=§" for name in ("OPENAI_APIKEY", "DB_PWD", "PGPASSWORD", "db.pass", "apiKey")),
        *("AWS_SECRET_ACCESS_KEY=§", "--token §", "--api-key=§", "--password '§'"),
        *("postgresql://ann:§@db:5432/x", "redis://:§@host", "git+https://ann:§@host/x.git@v1"),
        *("ann:§@tcp(db:3306)/x", "https://host/x?a=1&key=§&b=2", "host=db password=§ user=ann"),
        *("Server=db;Uid=ann;Pwd=§;", "jdbc:mysql://db/x?password=§"),
        *("curl -u ann:§ host", "curl -H 'Authorization: Bearer §'", "X-Api-Key: §"),
        *("mysql -u ann -p§", "redis-cli -a §", '{"client_secret": "§"}', "{'token': '§'}"),
    ],
)
def test_a_secret_is_known_by_its_name_or_place(text):
    assert mask(text.replace("§", "Zq7-hunter2")) == text.replace("§", "<secret>")


@pytest.mark.parametrize(
    "text",
    [
        *("MAX_TOKENS=4096", "--tokenizer gpt2", "TOKENIZERS_PARALLELISM=false", "PWD=/home"),
        *("PASSES_PER_STEP=5000", "SORT_KEY=name", "KEY_FILE=a.pem", "USE_AUTH=1", "mkdir -p out"),
        *("KeyError: 'gone'", "sorted(rows, key=len)", "https://host:8080/repo@main"),
        *(
            "secretstorage==3.3.3",
            "git@host:repo.git",
            "ssh://git@host/repo",
            "API_TOKEN=${env:API_TOKEN}",
        ),
    ],
)
def test_other_text_stays(text):
    assert mask(text) == text


def test_a_password_in_braces_may_hold_a_semicolon():
    assert mask("Server=db;Password={Zq7;hunter2};Uid=ann") == "Server=db;Password=<secret>;Uid=ann"


def test_source_code_keeps_its_names_and_loses_its_literals():
    source = "connect(token=token, password='{}')"
    assert mask(source.format("abc"), is_source=True) == source.format("<secret>")


def test_a_word_is_masked_whole_after_its_flag():
    words = ["--password", "a b;c", "--token=d e", "--size", "3"]
    assert masked_argv(words) == ["--password", "<secret>", "--token=<secret>", "--size", "3"]


@pytest.mark.parametrize(
    "printed", ["p@ss/w0rd and more", "p%40ss%2Fw0rd%20and%20more", "p@ss/w0rd and m"]
)
def test_a_remembered_secret_is_masked_with_no_name_also_when_quoted_or_cut(printed):
    remember({"DB_PWD": "p@ss/w0rd and more"})
    assert mask(f"got {printed}!") == "got <secret>!"


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_a_new_cases_client_takes_its_secret_from_the_shell(quote):
    secrets = CaseSecrets()
    command = secrets.in_shell(f"printf %s 'a\"b' {quote}token=Zq7-hunter2{quote}")
    (name,) = secrets.variables
    assert "hunter2" not in command
    done = subprocess.run(command, shell=True, env={name: "$(id) '"}, capture_output=True)
    assert done.stdout == b"a\"btoken=$(id) '"
