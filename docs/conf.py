"""Sphinx's settings. The source is the repository's root, so that links work as they do there."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "tempdiv"
root_doc = "docs/index"
include_patterns = ["README.md", "docs/**", "examples/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generated"]

html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = html_copy_source = False
html_static_path = ["static"]
html_css_files = ["manual.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True
smartquotes = False  # They would turn the -- of a flag into a dash.
highlight_language = "text"

default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
napoleon_attr_annotations = False
napoleon_custom_sections = ["Returns", "Yields"]  # Or the words before a colon become a type.
toc_object_entries_show_parents = "hide"
