"""From a name to a running model: the hub, conversion, and the identity of the weights."""

import hashlib
import json
import os
import shutil
import signal
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.embedded import Briefing
from ruverbench_cli.judges.local import conversion
from ruverbench_cli.judges.local.language_model import (
    DEFAULT_COMMIT,
    DEFAULT_MODEL,
    case_text,
    question_text,
    request_body,
)
from tests.support.checkpoints import SMOL, smol_folder, write_checkpoint
from tests.support.files import read_jsonl, write_jsonl
from tests.support.reference_model import ReferenceModel

TASK = "My kettle leaks. Order 10452."
OUTPUT = "I am sorry about the kettle.\n\n  We will refund $24.50 within five days. 谢谢!"
CRITERIA = [
    "Offers a refund",
    "Asks for a photo of the damage",
    "Is written in French",
    "Apologises",
    "Says that the kettle is the customer's fault",
    "Gives a deadline",
]


@pytest.fixture(autouse=True)
def tasks_file(isolated, monkeypatch):
    monkeypatch.setenv("RUVERBENCH_LOCAL_THREADS", "1")
    write_jsonl("t.jsonl", [{"id": "t", "input": TASK, "output": OUTPUT, "criteria": CRITERIA}])


def judge_with(name):
    return "judge", "--tasks", "t.jsonl", "--model", f"local:{name}"


def check_against_reference(folder, tolerance):
    reference, lines = ReferenceModel(folder), read_jsonl()
    case = case_text(OUTPUT, Briefing(TASK))
    prompts = [case + question_text(Criterion("c", text)) for text in CRITERIA]
    chats = [request_body(prompt)["messages"] for prompt in prompts]
    assert [line["prompt_tokens"] for line in lines] == [len(reference.tokens(c)) for c in chats]
    expected = np.array(list(map(reference.log_odds, chats)))
    found = np.array([np.log(line["probability"] / (1 - line["probability"])) for line in lines])
    assert np.ptp(expected) > 2 * tolerance, "a constant answer must not pass"
    assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("model_type", ["llama", "granite", "smollm3"])
def test_each_architecture_answers_as_an_independent_implementation_does(cli, model_type):
    folder = write_checkpoint("model", model_type)
    cli(*judge_with(folder))
    check_against_reference(folder, tolerance=0.15)


def test_a_real_model_from_the_hub_answers_as_an_independent_implementation_does(cli):
    folder = smol_folder()
    assert "Converting" in cli(*judge_with(SMOL)).err
    check_against_reference(folder, tolerance=0.3)


def test_a_large_model_gets_four_bits(monkeypatch):
    folder = write_checkpoint("model")
    conversion.convert(folder, Path("eight.gguf"))
    monkeypatch.setattr(conversion, "_FOUR_BITS_FROM_WEIGHTS", 1000)
    conversion.convert(folder, Path("four.gguf"))
    assert Path("four.gguf").stat().st_size < 0.7 * Path("eight.gguf").stat().st_size


def test_conversion_happens_once_and_new_weights_make_a_new_run(cli):
    write_checkpoint("model")
    assert "Converting" in cli(*judge_with("model")).err
    assert "Converting" not in cli(*judge_with("model"), "--out", "other.jsonl").err
    assert "already stored" in cli(*judge_with("model")).err
    write_checkpoint("model", seed=1)
    assert "Converting" in cli(*judge_with("model")).err
    assert len({line["prompt_hash"] for line in read_jsonl()}) == 2


def test_a_gguf_file_is_known_by_its_content(cli):
    conversion.convert(write_checkpoint("model"), Path("mine.gguf"))
    cli(*judge_with("mine.gguf"))
    os.utime("mine.gguf", (1, 1))
    assert "already stored" in cli(*judge_with("mine.gguf")).err
    conversion.convert(write_checkpoint("model", seed=1), Path("mine.gguf"))
    assert "Sent 6 calls" in cli(*judge_with("mine.gguf")).err


def test_a_full_disk_is_found_before_converting(cli, monkeypatch):
    write_checkpoint("model")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert "Make room" in cli(*judge_with("model"), code=2).err
    assert not list(Path("cache").rglob("*.gguf"))


def test_an_interrupted_conversion_leaves_no_file_to_be_taken_for_the_model(cli, monkeypatch):
    write_checkpoint("model")
    with monkeypatch.context() as patch:
        patch.setattr(conversion._Tensor, "converted", lambda _: signal.raise_signal(signal.SIGINT))
        cli(*judge_with("model"), code=130)
    assert not [*Path("cache").rglob("*.gguf"), *Path("cache").rglob("*.part")]
    cli(*judge_with("model"))


def edit(name, **fields):
    path = Path("model", name)
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize("former", [{}, {"rope_theta": 5}])
def test_a_checkpoint_of_transformers_5_converts_to_the_same_weights(cli, former):
    conversion.convert(write_checkpoint("model"), Path("before.gguf"))
    config = json.loads(Path("model/config.json").read_text())
    config["rope_parameters"] = {"rope_theta": config.pop("rope_theta"), "rope_type": "default"}
    Path("model/config.json").write_text(json.dumps(config | former))
    cli(*judge_with("model"))
    (converted,) = Path("cache").rglob("*.gguf")
    assert converted.read_bytes() == Path("before.gguf").read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: edit("config.json", model_type="t5"), "because of the model_type"),
        (lambda: edit("config.json", rope_scaling={"factor": 8}), "because of the rope_scaling"),
        (lambda: edit("config.json", rope_parameters={"rope_type": "yarn"}), "the rope_parameters"),
        (lambda: edit("config.json", rope_parameters={"type": "linear"}), "the rope_parameters"),
        (lambda: edit("config.json", num_hidden_layers=5), "llama.cpp stopped"),
        (lambda: edit("tokenizer.json", pre_tokenizer={"type": "Metaspace"}), "unknown kind"),
        (lambda: edit("tokenizer_config.json", chat_template=None), "no chat template"),
        (lambda: Path("model/config.json").write_text("["), "syntax"),
        (lambda: Path("model/model.safetensors").unlink(), "has no model.safetensors"),
        (lambda: os.truncate("model/model.safetensors", 9000), "Cannot convert"),
    ],
)
def test_a_checkpoint_that_cannot_be_run_is_refused(cli, damage, message):
    write_checkpoint("model")
    damage()
    assert message in cli(*judge_with("model"), code=2).err


@pytest.mark.parametrize(
    ("size", "message"), [(0, "GGUF format"), (500, "GGUF format"), (50_000, "llama.cpp stopped")]
)
def test_a_gguf_file_that_is_cut_short_is_refused(cli, size, message):
    conversion.convert(write_checkpoint("model"), Path("mine.gguf"))
    os.truncate("mine.gguf", size)
    assert message in cli(*judge_with("mine.gguf"), code=2).err


@pytest.mark.parametrize("name", ["absent.gguf", "./a/b/absent.gguf", "/a/b/absent.gguf"])
def test_a_missing_gguf_file_is_not_looked_for_on_the_hub(cli, name):
    assert "no such file" in cli(*judge_with(name), code=2).err


class Hub(BaseHTTPRequestHandler):
    """Serves the folder `model` as every repository."""

    def do_HEAD(self):
        path = self.server.folder / self.path.partition("/resolve/")[2].partition("/")[2]
        data = path.read_bytes() if path.is_file() else b""
        if self.path.startswith(("/token", "/storage")):
            data = b"damaged"
        self.send_response(200 if data else 404)
        self.send_header("X-Repo-Commit", self.server.commit)
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", str(len(data)))
        if not data:
            self.send_header("X-Error-Code", "EntryNotFound")
        if self.server.has_xet and path.suffix == ".safetensors":
            self.send_header("X-Xet-Hash", "c" * 64)
            self.send_header("X-Xet-Refresh-Route", f"{self.server.url}/token")
        self.send_header("X-Xet-Cas-Url", f"{self.server.url}/storage")
        self.send_header("X-Xet-Access-Token", "made-up")
        self.send_header("X-Xet-Token-Expiration", str(2**32))
        self.end_headers()
        return data

    def do_GET(self):
        data = self.do_HEAD()
        self.server.fetched.append(self.path.rpartition("/")[2])
        if len(data) > 100_000:
            self.server.may_send_weights.wait()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.commit = write_checkpoint(tmp_path / "model"), "a" * 40
        server.fetched, server.may_send_weights = [], threading.Event()
        server.may_send_weights.set()
        server.url, server.has_xet = f"http://127.0.0.1:{server.server_port}", False
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.may_send_weights.set()
        server.shutdown()


def finished(process, code=0):
    _, said = process.communicate(timeout=120)
    assert process.returncode == code, said
    return said


def test_a_gguf_file_on_the_hub_is_fetched_once_and_known_by_its_commit(spawn, hub, monkeypatch):
    conversion.convert(hub.folder, hub.folder / "q8.gguf")
    command = judge_with("someone/model-GGUF/q8.gguf")
    finished(spawn(*command, "--dry-run"))
    assert "q8.gguf" not in hub.fetched
    assert "Downloading someone/model-GGUF" in finished(spawn(*command))

    hub.commit = "b" * 40
    assert "already stored" in finished(spawn(*command))
    shutil.rmtree("hub")
    finished(spawn(*command))
    assert len({line["prompt_hash"] for line in read_jsonl()}) == 2
    assert hub.fetched.count("q8.gguf") == 2


def test_a_download_that_fails_in_xet_names_a_way_round_it(spawn, hub, monkeypatch, tmp_path):
    hub.has_xet = True
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_BASE_DELAY", "1ms")
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    said = finished(spawn(*judge_with("someone/model")), 2)
    assert "HF_HUB_DISABLE_XET=1" in said and "Traceback" not in said
    monkeypatch.setenv("HF_HUB_DISABLE_XET", "1")
    finished(spawn(*judge_with("someone/model")))


def test_ctrl_c_stops_a_download(spawn, hub):
    hub.may_send_weights.clear()
    process = spawn(*judge_with("someone/model"))
    while "model.safetensors" not in hub.fetched:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in finished(process, 130)


def test_the_demo_says_what_it_will_download_before_it_does(spawn, hub):
    (hub.folder / "config.json").unlink()
    said = finished(spawn("demo"), 2)
    assert said.index("5.1 GB") < said.index("demo --model lexical") < said.index("Error")


def test_the_default_model_keeps_its_threshold_when_its_commit_is_named(spawn, hub):
    hub.commit = DEFAULT_COMMIT
    for name in (DEFAULT_MODEL, f"{DEFAULT_MODEL}@{DEFAULT_COMMIT}"):
        finished(spawn(*judge_with(name)))
    lines = read_jsonl()
    assert len({line["judge"] for line in lines}) == 2
    assert len({line["prompt_hash"] for line in lines}) == 1
