"""moto and gcp-storage-emulator on loopback, behind a front that can delay, fail and record.

gcp-storage-emulator ignores generation conditions, `startOffset` and page sizes, and moto's
conditional writes are not atomic. So the front passes on one request at a time, and supplies those
three as Google's JSON API documents them.
"""

import http.client
import itertools
import json
import logging
import os
import re
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from shardwright_transforms import _storage as storage

HOST = "127.0.0.1"
_NUMBERS = itertools.count()  # every moto server in a process has the same buckets


@dataclass
class Rule:
    """`action` is a status, a status with S3's error code, "lost" (done, but not answered), "cut"
    (half a body) or a function."""

    pattern: str
    action: object
    times: float
    hits: int = 0


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, scheme, port):
        super().__init__((HOST, 0), _Handler)
        self.scheme, self.behind = scheme, port
        self.url = f"http://{HOST}:{self.server_port}"
        self.lock = threading.Lock()
        self.reset()

    def reset(self):
        self.rules, self.log, self.delay = [], [], 0
        self.hides_missing = False  # as S3 does from those who may not list the whole bucket

    def inject(self, pattern, action, times=1):
        """`pattern` is searched for in "METHOD /path?query", and for a small write its body too."""
        self.rules.append(Rule(pattern, action, times))
        return self.rules[-1]

    def new_bucket(self, name=None):
        name = name or f"bucket-{next(_NUMBERS)}"
        if self.scheme == "s3":
            status = self.forward("PUT", f"/{name}")[0]
        else:
            body, kind = json.dumps({"name": name}), {"Content-Type": "application/json"}
            status = self.forward("POST", "/storage/v1/b", kind, body)[0]
        assert status == 200
        return f"{self.scheme}://{name}"

    def forward(self, method, path, headers=(), body=None):
        connection = http.client.HTTPConnection(HOST, self.behind, timeout=60)
        try:
            connection.request(method, path, body, dict(headers))
            reply = connection.getresponse()
            return reply.status, dict(reply.getheaders()), reply.read()
        finally:
            connection.close()

    def handle_error(self, request, address):
        """Clients hang up on the errors that they are given."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        front = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        line = f"{self.command} {unquote(self.path)}"
        named = re.search(rb'"name": "(.*?)"', body[:600]) if "/upload/" in line else None
        if named:  # so that a write looks the same in both stores
            line = f"PUT /{named[1].decode()} {line}"
        with front.lock:
            front.log.append(line)
            rules = [r for r in front.rules if r.hits < r.times and re.search(r.pattern, line)]
            action = rules[0].action if rules else None
            for rule in rules[:1]:
                rule.hits += 1
        time.sleep(front.delay)
        if callable(action):
            action = action()
        if isinstance(action, int):
            return self.reply(action, {}, b"")
        if isinstance(action, tuple):
            error = f"<Error><Code>{action[1]}</Code></Error>".encode()
            return self.reply(action[0], {}, b"" if self.command == "HEAD" else error)
        with front.lock:
            status, headers, data = self.ask(body, named and named[1].decode())
        if status == 404 and front.hides_missing and self.command in ("GET", "HEAD"):
            return self.reply(403, {}, b"")
        self.close_connection = action is not None
        if action != "lost":
            self.reply(status, headers, data, action == "cut")
        return None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def ask(self, body, name):
        front, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if "ifGenerationMatch" in query:
            path = re.sub("^/(upload|download)", "", url.path)
            status, _, data = front.forward("GET", f"{path}/{quote(name, '')}" if name else path)
            generation = json.loads(data)["generation"] if status == 200 else "0"
            if generation != query["ifGenerationMatch"] and (name or status == 200):
                return 412, {}, b""
        headers = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
        status, headers, data = front.forward(self.command, self.path, headers, body)
        if (
            front.scheme == "gs"
            and (self.command, status) == ("GET", 200)
            and "maxResults" in query
        ):
            data = json.dumps(_page(json.loads(data), query)).encode()
        return status, headers, data

    def reply(self, status, headers, data, cut=False):
        self.send_response_only(status)
        headers = {name.lower(): value for name, value in headers.items()}
        if self.command != "HEAD":
            headers["content-length"] = len(data)
        for name in headers.keys() - {"connection", "transfer-encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if cut else data)

    def log_message(self, *_):
        pass


def _page(listing, query):
    items = {item["name"]: item for item in listing["items"]}
    start, size = query.get("pageToken") or query.get("startOffset", ""), int(query["maxResults"])
    names = sorted(name for name in {*items, *listing["prefixes"]} if name >= start)
    page = {
        "items": [items[name] for name in names[:size] if name in items],
        "prefixes": [name for name in names[:size] if name not in items],
    }
    return page | ({"nextPageToken": names[size]} if names[size:] else {})


@contextmanager
def serving(scheme):
    """A store's `Front`, with this process and its children pointed at it."""
    with ExitStack() as stack:
        front = stack.enter_context(Front(scheme, {"s3": _moto, "gs": _emulator}[scheme](stack)))
        threading.Thread(target=front.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(front.shutdown)
        variables = {"STORAGE_EMULATOR_HOST": front.url, "NO_GCE_CHECK": "true"}
        if scheme == "s3":
            variables = {
                "AWS_ENDPOINT_URL": front.url,
                "AWS_ENDPOINT_URL_S3": front.url,
                "AWS_ACCESS_KEY_ID": "testing",
                "AWS_SECRET_ACCESS_KEY": "testing",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        stack.enter_context(mock.patch.dict(os.environ, variables | {"no_proxy": HOST}))
        os.environ.pop("AWS_PROFILE", None)
        yield front


def _moto(stack):
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server(HOST, 0, create_backend_app("s3"))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    stack.callback(server.shutdown)
    return server.server_port


def _emulator(stack):
    from gcp_storage_emulator.server import create_server

    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    stack.enter_context(create_server(HOST, port, in_memory=True))
    return port


def upload(folder, url):
    for entry in list(storage.walk(str(folder))):
        storage.write(f"{url}/{entry.name}", storage.read(f"{folder}/{entry.name}"))
    return url


def names_in(url):
    return sorted(entry.name for entry in storage.walk(url))
