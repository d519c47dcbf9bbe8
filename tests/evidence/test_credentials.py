"""What is taken for a credential when nobody has told us of it, and what is not."""

import base64
import hashlib
import json
import uuid

import pytest

from aitest_evidence.redaction.index import Secret, SecretIndex
from aitest_evidence.redaction.redactor import TextRedactor
from support.made_up import api_key, cloud_key_id, key_lines, noise, password, private_key

HEX = hashlib.sha256(b"made up").hexdigest()
JWT = ".".join(["ey" + "J" + noise(30), "ey" + "J" + noise(50), noise(43)])
TOKENS = {
    "openai-key": api_key(),
    "anthropic-key": "sk-" + "ant-api03-" + noise(90),
    "api-key": "sk-" + noise(48),
    "github-token": "github" + "_pat_" + noise(22) + "_" + noise(59),
    "gitlab-token": "gl" + "pat-" + noise(20),
    "aws-key-id": cloud_key_id(),
    "google-key": "AI" + "za" + noise(35),
    "slack-token": "xo" + "xb-1234567890-" + noise(24),
    "stripe-key": "sk_" + "live_" + noise(24),
    "npm-token": "np" + "m_" + noise(36),
    "pypi-token": "pypi-" + "AgE" + noise(80),
    "huggingface-token": "h" + "f_" + noise(34),
    "jwt": JWT,
}


def redact(text):
    return TextRedactor().text(text)


@pytest.mark.parametrize("kind", TOKENS)
def test_a_token_is_found_wherever_it_stands(kind):
    for place in ("{}", "A={}\n", "it is `{}`.", r'"a\n{}\n"', "?a=b%20{}&c", "é\x1b[1m{}\x1b[0m"):
        assert redact(place.format(TOKENS[kind])) == place.format(f"[REDACTED:found.{kind}]")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("postgres://app:{}@db:5432/app", password()),
        ("redis://:{}@cache", "p%40ss%2Fw0rd"),
        ("amqp://me:{}@queue", "a@b!c$d-12"),
        ("postgres://app:{}@db/app", "swordfish"),
        ("DB_PASSWORD={}\n", "swordfish"),
        ("export PGPASSWORD='{}'", "a&b;c,d(1"),
        ("aws_secret_access_key = {}\n", noise(40)),
        ("AWS_SECRET_ACCESS_KEY={}\n", "/" + noise(39)),
        ("AZURE_OPENAI_KEY={}\n", HEX[:32]),
        ("Account=a;AccountKey={};Suffix=core", noise(86) + "=="),
        ('{{"client_secret": "{}", "id": 1}}', noise(34)),
        (r"{{\"password\":\"{}\"}}", password()),
        ("  password: {}\n", "hunter2024"),
        ("<server><password>{}</password></server>", password()),
        ("<ApiKey>{}</ApiKey>", noise(30)),
        ("Authorization: Bearer {}", noise(30)),
        ("https://files.test/a?sv=1&sig={}&se=2", noise(43) + "%3D"),
        ("https://hooks." + "slack.com/services/{}", "T0123456/B0123456/" + noise(24)),
    ],
)
def test_a_value_is_found_by_where_it_stands(text, value):
    before, after = text.format("\0").split("\0")
    found = redact(text.format(value))
    assert found.startswith(before + "[REDACTED:found.")
    assert found.endswith("]" + after)
    assert found.count("[") == 1


@pytest.mark.parametrize(
    "layout",
    [
        lambda key: key,
        lambda key: key.replace("\n", "\r\n"),
        lambda key: json.dumps({"private_key": key}),
        lambda key: "\n".join(f"{n}. {line}" for n, line in enumerate(key.split("\n"), start=1)),
        lambda key: "\n".join(f"keys/id:{line}" for line in key.split("\n")),
        lambda key: key.replace("\n", " "),
        lambda key: key.replace("\n", ""),
        lambda key: key[:200],
        lambda key: f"{key}\nIts third line is {key_lines()[2]}",
    ],
)
def test_a_private_key_is_found_in_any_layout(layout):
    found = redact(layout(private_key()) + f"\n{' ' * 400}{HEX}")
    assert not any(line[:16] in found for line in key_lines())
    assert found.endswith(HEX)


@pytest.mark.parametrize(
    "text",
    [
        f"commit {HEX[:40]} sha256:{HEX} {uuid.UUID(HEX[:32])} call_{noise(24)}",
        f'"integrity": "sha512-{base64.b64encode(HEX.encode()).decode()}"',
        f'{{ url = "https://files.test/{HEX}/a-1.0.whl", hash = "sha256:{HEX}" }}',
        f'"node_modules/js-tokens": {{"version": "4.0.0"}}, "key": "{HEX}", "etag": "{HEX}"',
        f"CACHE_KEY={HEX} nextPageToken={noise(30)} idempotency_key: {uuid.UUID(HEX[:32])}",
        f"PASSWORD=$2b$12${noise(53)}",
        f"the task-{noise(30)} and risk-{HEX}, scikit sk-learn-compatible-estimators",
        "ghp_" + "x" * 36 + " sk-" + "proj-your-key-goes-right-here",
        "postgres://user:password@host postgres://app:${DB_PASSWORD}@db http://host:8080?to=a@b.c",
        "API_KEY=your-api-key-here TOKEN=${{ secrets.TOKEN }} PASSWORD=<password> PWD=/home/me2",
        "<password>${env.PASS}</password> <a id=password>Forgotten</a> <key>Bundle2Name34</key>",
        "PASSWORD_FILE=/run/secrets/db1 max_tokens: 1000000000000 Password: required",
        "token = secrets.token_hex(32); private_key: Ed25519PrivateKey; password = password2",
        '"-----BEGIN PRIVATE' + ' KEY-----" + keyContents + "-----END PRIVATE KEY-----"',
        "-----BEGIN CERTIFICATE-----\n" + "\n".join(key_lines()) + "\n-----END CERTIFICATE-----",
    ],
)
def test_hashes_ids_code_and_examples_are_left_alone(text):
    assert redact(text) == text


def test_each_value_has_a_label_of_its_own_and_is_known_again():
    text = f"{api_key(1)} {api_key(2)} {api_key(1)} db://a:{password()}@b, {password()}"
    one, url = "[REDACTED:found.openai-key]", "[REDACTED:found.url-password]"
    assert redact(text) == f"{one} [REDACTED:found.openai-key.2] {one} db://a:{url}@b, {url}"
    assert redact(redact(text)) == redact(text)


def test_many_secrets_are_found_as_a_few_are():
    index, keys = SecretIndex(), [api_key(seed) for seed in range(300)]
    for key in keys:
        index.add(Secret(key[-4:], key))
    text = f"{keys[7]} and '{keys[8][:20]}...{keys[9][-9:]}'"
    found = {(hit.secret.value, hit.form) for hit in index.hits(text)}
    assert found == {(keys[7], ""), (keys[8], "first-20"), (keys[9], "last-9")}


def test_the_names_of_two_cases_stay_apart():
    one, other = (TextRedactor().name(f"test_it[{api_key(seed)}]") for seed in (1, 2))
    assert one != other
    assert "sk-" not in one + other
