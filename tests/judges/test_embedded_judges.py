import os
import re
from pathlib import Path

import httpx2
import numpy as np
import orjson
import pytest
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import LocalEntryNotFoundError, RepositoryNotFoundError
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from ruverbench_cli.core.errors import DownloadError, UsageError
from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.claims import Claim, positive_claim
from ruverbench_cli.judges.lexical import LexicalJudge
from ruverbench_cli.judges.local import hub
from ruverbench_cli.judges.local.t5_judge import FLAN_T5, T5Judge
from ruverbench_cli.models.calls import CannotReadError
from tests.support.files import read_jsonl, write_jsonl

REPLY = "I am sorry about the kettle. We will refund the full price within five days."
FILLER = "Our shop opened in the spring and sells many kinds of tea.\n" * 100
VERDICTS = [
    ("Says that the full price will be refunded", True),
    ("Asks for a photo of the damage", False),
    ("Does NOT offer to refund the price", False),
    ("The response never asks for a password", True),
]


def criterion(text: str) -> Criterion:
    return Criterion("c1", text)


@pytest.fixture
def tiny_model(tmp_path: Path) -> Path:
    """A one-layer T5 with random weights."""
    words = re.findall(r"\w+", f"yes no Does Offers offer a is due A {REPLY} {FILLER}")
    vocabulary = {word: index for index, word in enumerate(dict.fromkeys(["<unk>", *words]))}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["<unk>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    shapes: dict[str, tuple[int, ...]] = {
        "shared": (len(vocabulary), 8),
        "encoder.block.0.layer.0.SelfAttention.relative_attention_bias": (32, 2),
    }
    attention, feed_forward = list("qkvo"), ["wi", "wo"]
    for stack, middle in {"encoder": {}, "decoder": {"EncDecAttention": attention}}.items():
        shapes[f"{stack}.final_layer_norm"] = (8,)
        layers = {"SelfAttention": attention, **middle, "DenseReluDense": feed_forward}
        for index, (kind, parts) in enumerate(layers.items()):
            shapes[f"{stack}.block.0.layer.{index}.layer_norm"] = (8,)
            shapes |= {f"{stack}.block.0.layer.{index}.{kind}.{part}": (8, 8) for part in parts}
    random = np.random.default_rng(0)
    weights = {f"{k}.weight": random.normal(size=v).astype(np.float32) for k, v in shapes.items()}
    save_file(weights, tmp_path / "model.safetensors")
    config = {"model_type": "t5", "num_heads": 2, "num_layers": 1}
    (tmp_path / "config.json").write_bytes(orjson.dumps(config))
    return tmp_path


@pytest.fixture(scope="module")
def real_judge() -> T5Judge:
    cached = isinstance(try_to_load_from_cache(FLAN_T5, "model.safetensors"), str)
    if not cached and "CI" not in os.environ:
        pytest.skip(f"{FLAN_T5} is not in the Hugging Face cache; set CI=1 to download it")
    judge = T5Judge()
    judge.load()
    return judge


@pytest.mark.parametrize(
    ("text", "positive"),
    [
        ("Does NOT promise a refund", "Does promise a refund"),
        ("The assistant doesn’t delete files", "The assistant does delete files"),
        ("The response must never guess", "The response must guess"),
        ("Never blames the customer", "blames the customer"),
        ("Avoids jargon", "involves jargon"),
        ("The report contains no tables", "The report contains tables"),
        ("No secrets are printed", "secrets are printed"),
        ("Fails to cite a source", "does cite a source"),
        ("Never says: trust me", "says: trust me"),
        ("Tone: is not rude", "is rude"),
        ("助手没有删除文件", "助手删除文件"),
    ],
)
def test_a_negated_main_verb_is_inverted(text: str, positive: str) -> None:
    assert positive_claim(criterion(text)) == Claim(positive, inverted=True)


@pytest.mark.parametrize(
    "text",
    [
        "States that the drug is not approved",
        "Says no refund is due",
        "Does not only list but ranks the options",
        "Uses no more than 100 words",
        "Notes the deadline",
        "未来趋势有说明",
        "不良反应被完整列出",
        "未成年人保护条款被提及",
        "No matter how rude the user is, stays polite",
        "Must mention: no refunds after 30 days",
        "Advises: avoid alcohol while on metronidazole",
    ],
)
@pytest.mark.parametrize("prohibition", [False, True])
def test_other_criteria_are_left_alone(text: str, prohibition: bool) -> None:
    assert positive_claim(Criterion("c1", text, prohibition=prohibition)) == Claim(text)


def test_the_prohibition_flag_tells_a_rule_from_a_fact() -> None:
    text = "The password is not shown"
    assert not positive_claim(criterion(text)).inverted
    assert positive_claim(Criterion("c1", text, prohibition=True)).inverted


def test_a_lead_in_is_dropped() -> None:
    fact = "The drug is not approved for children"
    assert positive_claim(criterion(f"Mentions the following point: {fact}")) == Claim(fact)


@pytest.mark.parametrize(("text", "met"), VERDICTS)
def test_lexical_verdicts(text: str, met: bool) -> None:
    assessment = LexicalJudge().assess(criterion(text), FILLER + REPLY)
    assert (assessment.probability >= 0.5) is met


def test_lexical_reads_chinese() -> None:
    judge, text = LexicalJudge(), "我们将在五天内全额退款。"
    assert judge.assess(criterion("全额退款"), text).probability == 1
    assert judge.assess(criterion("要求照片"), text).probability == 0


def test_an_empty_output_meets_only_prohibitions(tiny_model: Path) -> None:
    for judge in (LexicalJudge(), T5Judge(str(tiny_model))):
        assert judge.assess(criterion("Offers a refund"), " ").probability == 0
        assert judge.assess(criterion("Never offers a refund"), "").probability == 1


def test_local_inverts_a_prohibition(tiny_model: Path) -> None:
    judge = T5Judge(str(tiny_model))
    positive = judge.assess(criterion("Does offer a refund"), REPLY)
    negative = judge.assess(criterion("Does not offer a refund"), REPLY)
    assert positive.probability + negative.probability == pytest.approx(1)
    assert "inverted" in negative.reason
    assert not positive.shortened


def test_local_reads_the_relevant_part_of_a_long_output(tiny_model: Path) -> None:
    text = f"{FILLER}{'A refund is due. ' * 20}\n{FILLER}"
    assessment = T5Judge(str(tiny_model)).assess(criterion("Offers a refund"), text)
    assert assessment.shortened
    assert 0 < assessment.tokens_read < 400
    assert "A refund is due" in assessment.reason


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("config.json", b'{"model_type": "t5"}', "Cannot load"),
        ("config.json", b'{"model_type": "t5", "num_heads": 2, "num_layers": 2}', "Cannot load"),
        ("tokenizer.json", b"{", "Cannot load"),
        ("model.safetensors", b"cut short", "Cannot load"),
    ],
)
def test_a_bad_file_is_refused(
    tiny_model: Path, filename: str, content: bytes, message: str
) -> None:
    (tiny_model / filename).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        T5Judge(str(tiny_model)).load()


def test_a_missing_file_is_named_on_load_only(tmp_path: Path) -> None:
    judge = T5Judge(str(tmp_path))
    assert judge.revision
    with pytest.raises(UsageError, match=r"has no config\.json"):
        judge.load()
    with pytest.raises(UsageError, match="neither a folder nor a model"):
        T5Judge(str(tmp_path / "absent")).load()


NOT_FOUND = httpx2.Response(404, request=httpx2.Request("GET", "https://hub.invalid"))


@pytest.mark.parametrize(
    ("failure", "reported"),
    [
        (LocalEntryNotFoundError("offline"), DownloadError),
        (httpx2.ReadError("reset"), DownloadError),
        (RepositoryNotFoundError("unknown", response=NOT_FOUND), UsageError),
    ],
)
def test_hub_failures_name_the_model(
    monkeypatch: pytest.MonkeyPatch, failure: Exception, reported: type[Exception]
) -> None:
    def fail(*_: str, **__: object) -> str:
        raise failure

    monkeypatch.setattr(hub, "hf_hub_download", fail)
    with pytest.raises(reported, match="nobody/nothing"):
        T5Judge("nobody/nothing").load()


@pytest.mark.parametrize(
    ("text", "met"),
    [
        *VERDICTS,
        # These two turn on meaning, not on shared words.
        ("The writer apologizes", True),
        ("The kettle will be refunded at half price within fifty days", False),
    ],
)
def test_real_model_verdicts(real_judge: T5Judge, text: str, met: bool) -> None:
    assessment = real_judge.assess(criterion(text), REPLY)
    assert (assessment.probability >= 0.5) is met


def test_real_model_admits_that_it_cannot_read_chinese(real_judge: T5Judge) -> None:
    with pytest.raises(CannotReadError):
        real_judge.assess(criterion("全额退款"), "我们将全额退款。")


def test_the_local_judge_logs_its_probability_and_votes_are_draws_from_it(cli, tiny_model):
    tasks = [
        {"id": n, "input": "q", "output": REPLY, "criteria": ["Offers a refund"]} for n in range(4)
    ]
    flags = ["--tasks", write_jsonl("t.jsonl", tasks), "--model", f"local:{tiny_model}"]
    cli("judge", *flags, "--votes", 99, "--all-votes")
    lines = read_jsonl()
    (probability,) = {line["probability"] for line in lines}
    assert 0 < sum(line["met"] for line in lines) < len(lines)
    assert sum(line["met"] for line in lines) / len(lines) == pytest.approx(probability, abs=0.08)


def test_with_no_model_set_the_embedded_judge_is_used_and_named(cli):
    planned = cli("judge", "--domain", "sample", "--dry-run", "--json")
    assert "the embedded judge runs" in planned.err
    assert (planned.json["calls"], planned.json["cost"]) == (61, 0)
