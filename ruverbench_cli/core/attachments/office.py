"""Word, Excel and PowerPoint files as text, with their pictures."""

from collections.abc import Iterator

from ruverbench_cli.core.attachments.pages import Page
from ruverbench_cli.core.attachments.pictures import Opener


def office_pages(opener: Opener) -> Iterator[Page]:
    raise NotImplementedError
