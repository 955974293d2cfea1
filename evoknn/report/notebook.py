"""How a fitted model shows itself in a notebook."""

from base64 import b64encode
from html import escape
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure

from ..expression.grammar import format_tree
from .outline import panels_of
from .trees import TreePage


def portrait(model: Any) -> dict[str, str]:
    """A picture of the trees, and under it their formulas, which can be copied."""
    panels, image = panels_of(model), BytesIO()
    page = TreePage(panels)
    figure = Figure(page.inches)  # unknown to pyplot, which would show it a second time
    page.draw(figure.add_axes((0, 0, 1, 1)))
    figure.savefig(image, format="png", dpi=100)
    picture = b64encode(image.getvalue()).decode()
    texts = ("\n".join([p.title, format_tree(p.tree), p.footnote]).strip() for p in panels)
    formulas = "".join(f'<pre style="white-space: pre-wrap">{escape(text)}</pre>' for text in texts)
    html = (
        f"<div><code>{escape(repr(model))}</code><br>"
        f'<img alt="The trees of the model" src="data:image/png;base64,{picture}">'
        f"<details><summary>Formulas</summary>{formulas}</details></div>"
    )
    return {"text/html": html, "image/png": picture}
