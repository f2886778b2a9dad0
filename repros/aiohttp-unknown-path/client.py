"""Each run has a socket of its own, in its own folder, so runs can go side by side."""

import socket

for _ in range(100):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("server.sock")
        connection.sendall(b"GET /missing HTTP/1.0\r\n\r\n")
        if b" 404 " not in connection.makefile("rb").read():
            raise SystemExit("The server did not answer with 404.")
