"""What `optimize` and `bench` return, and how it shows in a terminal and a notebook."""

import html
from dataclasses import dataclass
from typing import Any

import onnx


class Report(dict[str, Any]):
    """The JSON report of `optimize` or `bench`, as a dictionary. `print` shows it as the command does."""

    def __init__(self, fields: dict[str, Any], text: str, page: str | None = None) -> None:
        super().__init__(fields)
        self._text = text
        self._page = page

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        if self._page is None:
            return f"<pre>{html.escape(self._text)}</pre>"
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'


@dataclass(frozen=True, repr=False)
class Result:
    """The optimized model and its report. A notebook shows it as the HTML report. For a folder, `model` is None."""

    model: onnx.ModelProto | Any
    report: Report

    def __repr__(self) -> str:
        return str(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
