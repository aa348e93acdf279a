"""The scripted judges that answered for `stored_v1_side_files`. Never change what they answer.

Votes and cascades choose their next request by the last answer, so the stored checksums of the
requests hold only with these answers.
"""

import json
import math
import threading
import zlib
from collections import Counter

from tests.support.claude import message
from tests.support.server import completion

GUIDANCE = "Be exacting. A near miss is not met."


def checksums(requests):
    return sorted(zlib.crc32(request.raw) for request in requests)


def _chance(*seed):
    return zlib.crc32(repr(seed).encode()) / 2**32


class StoredJudges:
    """For `Server.respond`. A criterion holds when the output has its last word."""

    def __init__(self):
        self._asked, self._lock = Counter(), threading.Lock()

    def __call__(self, request):
        if not request.criteria:
            return completion(GUIDANCE, usage={"prompt_tokens": 900, "completion_tokens": 10})
        with self._lock:
            self._asked[request.raw] += 1
            draw = self._asked[request.raw]
        model, prompt = request.body["model"], request.prompt
        output = prompt.partition("<output>")[2].partition("</output>")[0]
        entries = []
        for name, text in request.criteria.items():
            met, luck = text.split()[-1].strip(".") in output, _chance(model, output, text)
            if model == "cheap":
                return _with_probability(met, luck)
            if model == "lenient":
                met = met or (luck < 0.7 and GUIDANCE not in prompt)
            if model == "fickle":
                met = met != (draw == 2 and luck < 0.5)
            applies = {"applies": luck < 0.7} if "Condition of the next" in prompt else {}
            entries.append({"id": name, "reason": f"{model} read it", **applies, "met": met})
        reply = json.dumps({"verdicts": entries} if len(entries) > 1 else entries[0])
        if request.path.endswith("/messages"):
            return message(reply)
        usage = {"prompt_tokens": 500, "completion_tokens": 20}
        return completion(reply, usage=usage, model=f"{model}-1")


def _with_probability(met, luck):
    """Right where it is sure, and a coin flip on the rest."""
    met, sureness = (met, 0.9 + 0.09 * luck) if luck > 0.3 else (luck < 0.15, 0.52 + luck / 5)
    texts = ['{"met": ', json.dumps(met), ', "reason": "a quick look"}']
    tokens = [{"token": text, "logprob": 0.0, "top_logprobs": []} for text in texts]
    top = [
        {"token": json.dumps(met), "logprob": math.log(sureness)},
        {"token": json.dumps(not met), "logprob": math.log(1 - sureness)},
    ]
    tokens[1] = top[0] | {"top_logprobs": top}
    usage = {"prompt_tokens": 500, "completion_tokens": 20}
    response = completion("".join(texts), usage=usage, model="cheap-1")
    response.body["choices"][0]["logprobs"] = {"content": tokens}
    return response
