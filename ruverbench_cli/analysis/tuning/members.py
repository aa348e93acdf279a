"""Working out, from a stored run, the settings that would make it again."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruverbench_cli.analysis.tuning.gathering import StoredJudge
from ruverbench_cli.core.errors import RuverbenchError
from ruverbench_cli.core.identities import guidance_hash
from ruverbench_cli.core.records import Run
from ruverbench_cli.core.secrets import without_secrets
from ruverbench_cli.core.settings import OF_ENDPOINT, VERDICT_SETTINGS, Settings
from ruverbench_cli.judges.embedded import LOCAL
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.judges.judge_file import MemberTable, read_judge_file
from ruverbench_cli.judges.registry import is_chat_model, plain_judge
from ruverbench_cli.judges.tuned import member_settings


@dataclass(frozen=True)
class Members:
    """A log has no endpoint, and only a digest of a template or of guidance. This supplies them."""

    path: Path
    """Of the judge file."""
    general: Settings
    """From the options, the environment and the config."""
    tried: Sequence[Judge] = ()
    """Those that this command has run."""

    def table(self, stored: StoredJudge) -> MemberTable:
        run = stored.run
        own: dict[str, Any] = {"confidence": True} if stored.reads == "probability" else {}
        own = own if run.source_file else self._settings(run)
        if own.keys().isdisjoint(OF_ENDPOINT):
            own = self._earlier_endpoint(run) | own
        return MemberTable(
            model=run.alias or run.judge,
            reads=stored.reads,
            all_votes=stored.draws_all,
            **own,
        )

    def judge(self, run: Run) -> Judge | None:
        """None where today's settings and prompts cannot make that run again."""
        if run.source_file:
            return None
        try:
            judge = self._open(run, self._settings(run))
        except RuverbenchError:
            return None
        return judge if judge.makes(run) else None

    def _open(self, run: Run, own: Mapping[str, Any]) -> Judge:
        fixed = {*VERDICT_SETTINGS, "extra_body"}
        flags = {name: value for name, value in self.general.flags.items() if name not in fixed}
        table = MemberTable(model=run.alias or run.judge, **own)
        return plain_judge(member_settings(table, table.model, self.path, flags))

    def _settings(self, run: Run) -> dict[str, Any]:
        """Those that differ from the default, or from the judge's table in the config."""
        named, default = self._open(run, {}).settings, Settings()
        tried = next((judge.settings for judge in self.tried if judge.makes(run)), None)
        known = [each for each in (tried, named, self.general) if each]
        values = {name: getattr(default, name) for name in VERDICT_SETTINGS} | run.parameters
        values |= {"batch_size": run.batch_size, "votes": run.votes}
        if named.temperature is not None or run.temperature != (1.0 if run.votes > 1 else 0.0):
            values["temperature"] = run.temperature
        if run.prompt_style != "template":
            values["prompt_style"] = run.prompt_style
        elif template := next((each.template for each in known if each.template), None):
            values["template"] = Path(os.path.relpath(template, self.path.parent)).as_posix()
        texts = {guidance_hash(each.guidance): each.guidance for each in known if each.guidance}
        values["guidance"] = texts.get(values["guidance"])
        own = {
            name: value
            for name in VERDICT_SETTINGS
            if (value := values[name]) is not None
            if value != getattr(default, name) or value != getattr(named, name)
        }
        # Left to the config where that agrees, since the config's may hold a key as well.
        if (body := values.get("extra_body", {})) != without_secrets(named.extra_body):
            own["extra_body"] = body
        return (_endpoint(tried) if tried else {}) | own

    def _earlier_endpoint(self, run: Run) -> dict[str, Any]:
        """From the file that is being replaced, which may be the only record of it."""
        tables = read_judge_file(self.path).members.values() if self.path.exists() else ()
        own = next((t.model_dump() for t in tables if t.model == (run.alias or run.judge)), {})
        return {name: own[name] for name in OF_ENDPOINT if name in own}


def _endpoint(settings: Settings) -> dict[str, Any]:
    """Where options named it. A query may hold a key, so a URL with one is never written."""
    flags = settings.flags
    if not is_chat_model(settings.model or LOCAL) or "?" in flags.get("base_url", ""):
        return {}
    own = {name: flags[name] for name in OF_ENDPOINT if name in flags}
    if own and (variable := settings.origins.get("api_key")):
        own["api_key_env"] = variable
    return own
