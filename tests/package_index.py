"""A package index in a folder, and a server for it."""

import functools
import hashlib
import ssl
import threading
import zipfile
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import trustme


def write_wheel(folder, version, body="pass", *, name="leaky", needs=""):
    """Its module has a function `work` with this body."""
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{name}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", f"kept = []\ndef work():\n    {body}\n")
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += f"Requires-Dist: {needs}\n" if needs else ""
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", f"{name}.py,,\n")
    return path


def publish(index, version, body="pass", *, name="leaky", needs="", attributes="", digest=""):
    path = write_wheel(index / name, version, body, name=name, needs=needs)
    fragment = digest and f"#{digest}={hashlib.new(digest, path.read_bytes()).hexdigest()}"
    with (index / name / "index.html").open("a") as page:
        page.write(f'<a href="{path.name}{fragment}" {attributes}>{path.name}</a>\n')
    return path


@contextmanager
def served(folder, *, untrusted=False):
    """Its URL. An untrusted one has a certificate that nobody knows."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if untrusted:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http{'s' * untrusted}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
