"""The compiler's decisions about a model."""

import functools
import html
import json
from typing import Any, Unpack

from ._files import StrPath, replacing
from ._lower import Models, Options, Source


class Explanation:
    """Prints as text, and shows the explorer page in a notebook. `explain` makes one."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.report: dict[str, Any] = json.loads(source.explain("json"))
        while source.decompose_unsupported(self.report):
            self.report = json.loads(source.explain("json"))

    @functools.cached_property
    def text(self) -> str:
        return self._source.explain("text")

    @functools.cached_property
    def html(self) -> str:
        """The explorer: one page that works offline."""
        return self._source.explain("html")

    @functools.cached_property
    def dot(self) -> str:
        return self._source.explain("dot")

    def save(self, path: StrPath) -> None:
        """Writes the explorer page."""
        with replacing(path) as file:
            file.write(self.html.encode())

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0"
        page = html.escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def explain(model: Models, **options: Unpack[Options]) -> Explanation:
    """Explains what `lower` does with the same arguments, also where it would fail."""
    return Explanation(Source(model, options))
