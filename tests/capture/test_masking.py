import ast
import json

import pytest

from horus_rules.masking import MASK, Masker, mask_setting, mask_text, secrets_in


@pytest.mark.parametrize(
    "text",
    [
        "vllm serve m --api-key hunter2 --port 1",
        "vllm serve m --api-key=hunter2",
        "vllm serve m --api-key other hunter2 --port 1",
        "['vllm', '--api-key', 'other', 'hunter2', '--port', '1']",
        "--max-token 5 --api-key hunter2",
        "redis://user:p@hunter2@cache:6379",
        "kv_connector_extra_config={'auth':'hunter2'}",
        "launch --admin-api-key 'a hunter2'",
        "['vllm', '--hf-token', 'hunter2']",
        "HF_TOKEN=hunter2 vllm serve",
        "AWS_SECRET_ACCESS_KEY=hunter2\0HOME=/",
        "non-default args: {'api_key': ['other', 'hunter2'], 'port': 1}",
        "ServerArgs(api_key='hunter2', port=1)",
        '{"extra": "{\\"password\\": \\"hunter2\\"}"}',
        "Authorization: Bearer hunter2",
        "redis://user:hunter2@cache:6379",
        "GET /v1/models?token=hunter2&a=1",
        "could not log in with hf_hunter2aaaaaaaaaaaaaaaaaaaa",
        "eos_token='x api_key=hunter2'",
    ],
)
def test_a_secret_is_masked(text):
    masked = mask_text(text)
    assert "hunter2" not in masked
    assert MASK in masked
    assert mask_text(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "--max-num-batched-tokens 8192 --tokenizer org/name --tokenizer-mode auto",
        "Prefill batch, #new-seq: 1, #new-token: 7, #cached-token: 0, token usage: 0.00, #token: 12",
        "{'api_key': None, 'ssl_keyfile': '/a.pem', 'hf_token': True, 'eos_token': '</s>'}",
        "Mean time per output token: 12.5",
        "KeyError: 'model'",
        "--api-key --port 1",
        "http://127.0.0.1:8000/v1",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask_text(text) == text


def test_masked_literals_still_parse():
    assert json.loads(mask_text('{"password": 1234, "api_key": ["a"], "n": 1}')) == {
        "password": MASK,
        "api_key": MASK,
        "n": 1,
    }
    assert ast.literal_eval(mask_text("{'api_key': ['a', 'b'], 'n': 1}")) == {"api_key": MASK, "n": 1}


def test_a_setting_is_masked_by_its_name():
    assert mask_setting("VLLM_API_KEY", "12345") == mask_setting("hf_token", "x") == MASK
    assert mask_setting("max_num_batched_tokens", "8192") == "8192"
    assert mask_setting("tokenizer", "org/name") == "org/name"
    assert mask_setting("api_key", "none") == "none"
    assert mask_setting("HF_ENDPOINT", "https://a:b@mirror/") == f"https://{MASK}@mirror/"


def test_known_secrets_are_masked_with_no_name_beside_them():
    command = ["serve", "--api-key", "first-value", "second-value", "--port", "1", "--hf-token=abc"]
    masker = Masker(secrets_in(command, {"MY_TOKEN": "third-value", "HOME": "/home/someone"}))
    assert masker.text("second-value third-value /home/someone") == f"{MASK} {MASK} /home/someone"
    assert masker.command(command) == ["serve", "--api-key", MASK, MASK, "--port", "1", f"--hf-token={MASK}"]
