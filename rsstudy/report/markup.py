"""Pieces of HTML, for notebook outputs and for the pages that commands write."""

import base64
import html
import io
from importlib.resources import files
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image

from rsstudy.files import replacing
from rsstudy.report import tables
from rsstudy.report.fonts import make_legible
from rsstudy.report.plots import STYLE

VECTOR_SUFFIXES = ("svg", "pdf")
_DPI = 110


@mpl.rc_context(STYLE)
def raster(figure: Figure) -> Image.Image:
    make_legible(figure)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=_DPI, pil_kwargs={"compress_level": 0})
    figure.set_layout_engine("none")  # it is laid out now, and that is the slow part of drawing
    return Image.open(buffer).convert("RGB")


def encoded(figure: Figure) -> tuple[str, str]:
    """A MIME type and its base64. Notebooks are committed with these, so they must be small."""
    image, content = raster(figure), io.BytesIO()
    if has_photos := any(len(axes.images) > 1 for axes in figure.axes):
        image.save(content, "JPEG", quality=88)
    else:
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(content, "PNG")
    kind = "image/jpeg" if has_photos else "image/png"
    return kind, base64.b64encode(content.getvalue()).decode()


@mpl.rc_context(STYLE)
def save_vector(figure: Figure, stem: Path) -> None:
    make_legible(figure)
    for axes in figure.axes:  # noise in the layout's last digits would rename the clip paths
        axes.set_position(Bbox(axes.get_position(original=True).get_points().round(6)))
    for suffix in VECTOR_SUFFIXES:
        with replacing(stem.with_name(f"{stem.name}.{suffix}")) as scratch:
            figure.savefig(scratch, metadata={"Date" if suffix == "svg" else "CreationDate": None})


def paragraphs(*texts: str) -> str:
    body = "".join(f"<p>{html.escape(text)}</p>" for text in texts)
    return f'<div class="finding">{body}</div>'


def caption(text: str) -> str:
    return f'<p class="caption">{html.escape(text)}</p>'


def table(frame: pd.DataFrame, text: str, formats: tables.Formats | None = None) -> str:
    return tables.to_html(frame, formats) + caption(text)


def figure(drawn: Figure, text: str) -> str:
    kind, content = encoded(drawn)
    return f'<img alt="{html.escape(text)}" src="data:{kind};base64,{content}">{caption(text)}'


def single_page(title: str, body: str) -> str:
    """A report of one page that needs no network. `title` is text, and `body` is HTML."""
    style = files("rsstudy.report").joinpath("templates/style.css").read_text(encoding="utf-8")
    heading = html.escape(title)
    return tables.encodable(
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{heading}</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{style}</style><main><h1>{heading}</h1>{body}</main></html>"
    )
