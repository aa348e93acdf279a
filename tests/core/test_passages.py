import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruverbench_cli.core.passages import GAP, rank_passages, select_passages, split_passages, terms

texts = st.lists(st.sampled_from(["ab", "cd ", ". ", "\n", "退款", "。", "x" * 90])).map("".join)


@pytest.mark.parametrize(
    ("filler", "needle", "query"),
    [
        ("The sky was grey.\n", "Refunds take five days.\n", "How long does a refund take?"),
        ("the sky was grey ", "refunds take five days ", "refunded"),
        ("今天天气很好我们去公园", "退款需要五个工作日", "说明退款时间"),
        ("x = load(y)\n", "def parseHttpHeader(raw):\n", "defines parse_header"),
    ],
)
def test_finds_the_relevant_passage(filler: str, needle: str, query: str) -> None:
    chosen = select_passages(filler * 5000 + needle + filler * 5000, query, 700)
    assert needle.strip() in chosen
    assert chosen.startswith("[...]\n")
    assert "[...]" in chosen.splitlines()[1:]


def test_keeps_document_order_and_marks_the_gap() -> None:
    text = "apples\n" + "filler words\n" * 500 + "pears and plums\n"
    head, tail = select_passages(text, "pears plums apples", 1300).split(GAP)
    assert head.startswith("apples")
    assert tail.endswith("plums")


def test_without_a_match_prefers_the_two_ends() -> None:
    assert rank_passages(["a1", "b2", "c3", "d4"], "zebra") == [0, 3, 1, 2]


def test_a_rare_term_outweighs_a_common_one() -> None:
    assert rank_passages(["store store", "store", "dividend", "store"], "store dividend")[0] == 2


def test_terms_ignore_case_inflection_and_digit_grouping() -> None:
    assert terms("The policies promised 1,200") == terms("policy PROMISES 1200")


@settings(derandomize=True, database=None)
@given(texts, st.integers(0, 400))
def test_selection_fits_and_leaves_a_short_text_alone(text: str, max_chars: int) -> None:
    chosen = select_passages(text, "ab 退款", max_chars)
    assert len(chosen) <= max_chars
    assert chosen == text or len(text) > max_chars


@settings(derandomize=True, database=None)
@given(texts, st.integers(1, 100))
def test_splitting_loses_nothing(text: str, max_chars: int) -> None:
    passages = split_passages(text, max_chars)
    assert "".join(passages) == text
    assert max(map(len, passages)) <= max_chars
