"""Tokens and passwords in commands and in their output."""

import shlex

import pytest

from hpsearch._utils.redaction import find_secrets, is_secret_name, redact_command, redact_values

SECRET_NAMES = """hub-token --hub_token API_KEY password wandb.api_key token HF_TOKEN apiKey
PGPASSWORD AWS_SECRET_ACCESS_KEY client-secret db_pass MYSERVICE_TOKEN X-Api-Key wandb-key"""
ORDINARY_NAMES = """max_tokens tokenizer pad_token PAD_TOKEN sort_key num_key_value_heads key_dim
key eos-token use_cls_token token_dropout password-file use_auth_token forward_pass PWD monkey
cache_key label_key secret_dim author"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_credential_names_are_secret(name):
    assert is_secret_name(name)


@pytest.mark.parametrize("name", ORDINARY_NAMES.split())
def test_hyperparameter_names_are_not_secret(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    "template",
    [
        "python train.py --hub-token SECRET --lr 0.1",
        "python  train.py --hub-token=SECRET 'a b'",
        "python train.py '--hub-token=SECRET'",
        "env API_KEY=SECRET python train.py",
        "python train.py +wandb.api_key=SECRET depth={depth}",
        "train --env=API_KEY=SECRET",
        "train --options a=1,api_key=SECRET,b=2",
        "train --db postgresql://user:SECRET@db.invalid:5432/runs --mail a@b.invalid",
        "train --data 'https://data.invalid/a.csv?version=2&token=SECRET&split=a'",
        "train --data https://data.invalid/a.csv?sig=SECRET",
        "train --header 'Authorization: Bearer SECRET'",
        "train --header='X-Api-Key: SECRET'",
        """train --config '{"api_key": "SECRET", "depth": 2}'""",
        "sh -c 'API_KEY=SECRET python train.py {lr}'",
        "sh -c 'export HF_TOKEN=SECRET; python train.py {lr}'",
        """bash -c 'curl -H "Authorization: Bearer SECRET" x && train'""",
        "sh -c 'curl -u user:SECRET x'",
        """ssh node "sh -c 'train --password SECRET'" """,
        "train --password SECRET 'unclosed",
    ],
)
def test_only_the_secret_is_redacted(template):
    expected = template.replace("SECRET", "***")
    for secret in ("fake-one", "FAKE2"):
        command = template.replace("SECRET", secret)
        assert find_secrets(command) == [secret]
        assert redact_command(command) == expected
    assert redact_command(expected) == expected
    assert find_secrets(expected) == []


@pytest.mark.parametrize("secret", ["fake pass", "it's fake", 'fa"ke', "fa;ke&,", "fa$ke", "'fake"])
@pytest.mark.parametrize("option", ["--password ", "--password=", "API_KEY="])
def test_quoting_of_a_secret_does_not_change_the_redacted_command(option, secret):
    command = f"train {option}{shlex.quote(secret)} --lr 1"
    expected = ["train", *f"{option}***".split(), "--lr", "1"]
    assert find_secrets(command) == [secret]
    assert redact_command(command) == " ".join(expected)
    nested = shlex.split(redact_command(shlex.join(["sh", "-c", command])))
    assert shlex.split(nested[2]) == expected


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("train SECRET", "hf_" + "FAKE" * 9),
        ("train --repo https://SECRET@git.invalid/a", "ghp_" + "FAKE" * 9),
        ("train --acme-token SECRET", "fake0" * 5),
        ("sh -c 'wandb login SECRET && train'", "fake0" * 8),
        ("train --db mysql://user:SECRET@db.invalid/a", "fa@ke"),
    ],
)
def test_secrets_are_recognized_by_their_format(template, secret):
    assert redact_command(template.replace("SECRET", secret)) == template.replace("SECRET", "***")


@pytest.mark.parametrize(
    "command",
    [
        "train --max_tokens 512 --pad_token '<pad>' --sort_key length --tokenizer bert",
        "train --hub-token {token} --password=$PASSWORD",
        """sh -c 'API_KEY="${KEY}" train --token "$(cat file)" --password $(cat file)'""",
        "train --token --lr 0.1",
        "train --prompt 'token: the next word'",
        "train --token '' data.csv",
        "train --token=true --use_auth_token data.csv",
        "train --url https://host.invalid:8080/a@v2?key=train.csv ssh://git@host.invalid/a",
        "train --db mysql://user:{password}@db.invalid/a?token={token}",
        "python -u module:main --model hf_bert_base --name sk-learn-baseline",
        "train --revision " + "0a" * 20,
        "",
    ],
)
def test_command_without_a_secret_is_unchanged(command):
    assert find_secrets(command) == []
    assert redact_command(command) == command


def test_output_is_redacted_longest_secret_first_and_when_escaped():
    text = "fake-key fake-key-2 url=fake%2Fpass loss=0.12 pin=12"
    secrets = ["fake-key", "fake-key-2", "fake/pass", "12", ""]
    assert redact_values(text, secrets) == "*** *** url=*** loss=0.12 pin=***"
    assert redact_values(text, []) == text
