"""Turns a Vega-Lite specification into a picture, or into a page that draws it.

Pictures are drawn by V8, a JavaScript engine that reserves a vast address space when it starts, and kills its process
if that is refused. A page is drawn by the reader's browser, so writing one never starts V8."""

import json
import subprocess
import sys
from functools import cache
from html import escape

from omop_plp._utils.errors import InputError
from omop_plp.results.report.plots.parts import Spec

_PICTURES = {
    ".svg": ("vegalite_to_svg", {}),
    ".pdf": ("vegalite_to_pdf", {}),
    ".png": ("vegalite_to_png", {"scale": 3}),
}
ENDINGS = (*_PICTURES, ".html")
_CREDIT = (
    "/*! Vega, Vega-Lite and Vega-Embed, with the libraries that they use, as bundled by vl-convert. Copyright (c) "
    "University of Washington Interactive Data Lab, under the BSD 3-Clause licence. D3 is copyright (c) Mike Bostock, "
    "under the ISC licence. */\n"
)
_CHILD = """
import json, sys, vl_convert
function, options, spec = json.load(sys.stdin)
picture = getattr(vl_convert, function)(spec, **options)
sys.stdout.buffer.write(picture.encode() if isinstance(picture, str) else picture)
"""


@cache
def drawing_script() -> str:
    """Return the JavaScript that gives a page the function `vegaEmbed`."""
    import vl_convert

    # Without a snippet of our own, vl-convert would start V8 to make the same bundle.
    return _CREDIT + vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")


def drawn(spec: Spec, ending: str) -> bytes:
    """Return the content of a file with this ending that shows the plot."""
    import vl_convert

    if ending == ".html":
        return _page(spec).encode()
    function, options = _PICTURES[ending]
    if not _is_address_space_limited():
        picture = getattr(vl_convert, function)(spec, **options)
        return picture.encode() if isinstance(picture, str) else picture
    request = json.dumps([function, options, spec]).encode()
    child = subprocess.run([sys.executable, "-P", "-c", _CHILD], input=request, capture_output=True, check=False)
    if child.returncode:
        raise InputError(
            "The plot cannot be drawn as a picture under this limit on virtual memory (ulimit -v). "
            "Save it under a name that ends in .html, or draw it where there is no limit."
        )
    return child.stdout


def _page(spec: Spec) -> str:
    from jinja2.utils import htmlsafe_json_dumps

    title = escape(spec["title"]["text"])
    call = f'vegaEmbed("#plot", {htmlsafe_json_dumps(spec)}, {{mode: "vega-lite", renderer: "svg", actions: false}});'
    scripts = "".join(f'<script type="module">{script}</script>' for script in (drawing_script(), call))
    return f'<!DOCTYPE html>\n<meta charset="utf-8"><title>{title}</title><div id="plot"></div>{scripts}\n'


def _is_address_space_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
