"""What a pickled `Grader` holds: enough to open the same judge elsewhere, and no key."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, urlsplit

from ruverbench_cli.core import identities
from ruverbench_cli.core.config import is_judge_file, load_settings
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.settings import Settings, secrets_in_headers
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.judges.registry import open_judge


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    """As they were resolved, so that another environment or config does not change them."""
    fingerprint: str
    """Of the judge, since a template, a judge file and its members are read again."""

    @classmethod
    def of(cls, judge: Judge, settings: Settings, folder: Path) -> Self:
        """`folder` is where `judge` was opened from `settings`."""
        settings = settings.but(api_key=None)
        # Azure's version is long enough to be taken for a key.
        versions = parse_qs(urlsplit(settings.endpoint).query).get("api-version", [])
        # Headers are read from the environment where they are sent, and so are not pickled.
        if set(settings.secrets).difference(
            versions, secrets_in_headers(settings.anthropic_headers)
        ):
            raise UsageError(
                "this Grader cannot be pickled, since its base_url or extra_body may hold a key; "
                "use api_key_env, or make a Grader in each process"
            )
        if settings.template:
            settings = settings.but(template=folder / settings.template)
        if settings.model and is_judge_file(settings.model):
            settings = settings.but(model=str(folder / settings.model))
        return cls(settings, _fingerprint(judge))

    def open(self) -> Judge:
        settings = self.settings
        if variable := settings.origins.get("api_key"):
            # The loader knows which endpoints a maker's key may go to.
            endpoint = {"provider": settings.provider, "base_url": settings.endpoint}
            key = load_settings({**endpoint, "api_key_env": variable}).api_key
            settings = settings.but(api_key=key)
        judge = open_judge(settings)
        if _fingerprint(judge) != self.fingerprint:
            raise UsageError(
                f"{settings.model}: is not the judge here that it was where this Grader was made; "
                "give this process the same files, ruverbench.toml and environment"
            )
        return judge


def _fingerprint(judge: Judge) -> str:
    return identities.digest(judge.key, [each.model.endpoint for each in judge.askers])
