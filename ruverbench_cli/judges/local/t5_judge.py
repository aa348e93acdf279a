"""A weak judge, in numpy: a small T5 model asked yes-or-no questions about passages."""

import math
from functools import cached_property
from itertools import accumulate
from statistics import fmean

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.passages import opening, rank_passages, split_passages
from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.claims import positive_claim
from ruverbench_cli.judges.embedded import Assessment
from ruverbench_cli.judges.local.hub import find_source
from ruverbench_cli.judges.local.t5 import T5, T5Config
from ruverbench_cli.models.calls import NO_BRIEFING, Briefing, CannotReadError

FLAN_T5 = "google/flan-t5-base"
THRESHOLD = -0.25
"""FLAN-T5's log-odds at which a claim holds, from `benchmarks/tune_embedded.py`."""

# Entailment catches contradictions but rejects a claim for one missing detail; sameness of point
# errs the other way. The verdict is the mean of their log-odds.
_ENTAILMENT = (
    '{excerpt} Based on the paragraph above can we conclude that "{claim}"? OPTIONS: - yes - no'
)
_SAME_POINT = "{passage} {claim} Do these two sentences make the same point? Answer yes or no."
_PASSAGE_CHARS = 300
_EXCERPT_CHARS = 700
_CLAIM_CHARS = 600


class T5Judge:
    def __init__(self, name: str = FLAN_T5) -> None:
        self.name = name
        self.revision: str = digest(
            _ENTAILMENT, _SAME_POINT, _PASSAGE_CHARS, _EXCERPT_CHARS, _CLAIM_CHARS, THRESHOLD
        )

    def load(self) -> None:
        """Read the model, downloading it first if need be. `assess` does so on its first call."""
        _ = self._model

    def close(self) -> None:
        vars(self).pop("_model", None)

    def assess_condition(self, condition: str, text: str, briefing: Briefing) -> Assessment:
        return self.assess(Criterion("", condition), text)

    def assess(
        self, criterion: Criterion, text: str, briefing: Briefing = NO_BRIEFING
    ) -> Assessment:
        claim = positive_claim(criterion)
        if not text.strip():
            return claim.assessment(0.0, "The output is empty.")
        passages = split_passages(text.strip(), _PASSAGE_CHARS)
        ranked = rank_passages(passages, claim.text)
        lengths = accumulate(len(passages[index]) for index in ranked)
        read = ranked[: sum(length <= _EXCERPT_CHARS for length in lengths)]
        excerpt = "".join(passages[index] for index in sorted(read))
        closest, asked = passages[read[0]], claim.text[:_CLAIM_CHARS]
        if not (self._model.can_read(asked) and self._model.can_read(excerpt)):
            raise CannotReadError("most of the text is outside the local model's vocabulary")
        prompts = [
            self._model.encode(question.format(excerpt=excerpt, passage=closest, claim=asked))
            for question in (_ENTAILMENT, _SAME_POINT)
        ]
        log_odds = fmean(map(self._model.log_odds, prompts))
        support = (1 + math.tanh((log_odds - THRESHOLD) / 2)) / 2  # The logistic, without overflow.
        reason = (
            f"The model gave probability {support:.2f} after reading {len(read)} of "
            f'{len(passages)} passages, the closest being "{opening(closest)}".'
        )
        return claim.assessment(support, reason, sum(map(len, prompts)), len(read) < len(passages))

    @cached_property
    def _model(self) -> "_YesNoModel":
        return _YesNoModel(self.name)


class _YesNoModel:
    def __init__(self, name: str) -> None:
        source = find_source(name)
        try:
            # The small file comes first, so that a wrong model is refused before a long download.
            config = T5Config.model_validate_json(source.fetch("config.json").read_bytes())
            self._tokenizer = Tokenizer.from_file(str(source.fetch("tokenizer.json"))).compile()
            self._t5 = T5(config, load_file(source.fetch_large(["model.safetensors"])[0]))
            self._answers = [self.encode(word)[0] for word in ("yes", "Yes", "no", "No")]
            self.log_odds(self._answers)  # Missing or misshapen weights fail here, not mid-run.
        except (OSError, LookupError, TypeError, ValueError, SafetensorError) as error:
            raise UsageError(f"Cannot load {name} as a T5 model: {error}") from error

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(" ".join(text.split())).ids

    def can_read(self, text: str) -> bool:
        """Whether most of the text survives tokenising. Chinese, in FLAN-T5, does not."""
        kept = self._tokenizer.decode(self.encode(text), skip_special_tokens=True)
        return 2 * sum(map(str.isalnum, kept)) >= sum(map(str.isalnum, text))

    def log_odds(self, prompt: list[int]) -> float:
        """Of a reply that starts with "yes" rather than "no"."""
        logits = self._t5.first_logits(prompt, self._answers)
        yes, no = np.logaddexp.reduce(logits.reshape(2, -1), axis=1)
        return float(yes - no)
