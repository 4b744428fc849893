"""Build the manual as a site. A warning or a broken link is an error.

python docs/build.py [--serve] [--port N] [--out FOLDER]
"""

import argparse
import contextlib
import functools
import http.server
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

DOCS = Path(__file__).resolve().parent
FRONT_PAGE = '<meta http-equiv="refresh" content="0; url=docs/index.html">\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", action="store_true", help="Then serve it on this machine.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--out", type=Path, default=DOCS.parent / "build" / "site")
    arguments = parser.parse_args()

    strictly = ["--fresh-env", "--fail-on-warning", "--quiet"]
    if status := build_main([*strictly, "-c", str(DOCS), str(DOCS.parent), str(arguments.out)]):
        sys.exit(status)
    (arguments.out / "index.html").write_text(FRONT_PAGE)
    print("The manual is in", arguments.out)

    if arguments.serve:
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=arguments.out)
        with http.server.ThreadingHTTPServer(("127.0.0.1", arguments.port), handler) as server:
            print(f"Open http://127.0.0.1:{server.server_port}/, and stop with Ctrl-C.", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                server.serve_forever()


if __name__ == "__main__":
    main()
