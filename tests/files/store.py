"""A small object store on 127.0.0.1 that speaks enough of S3, GCS and Azure Blob, and can refuse or fail.

Its URIs name the endpoint, the region and the credentials, so that pyarrow looks for none of them anywhere else.
"""

import io
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_DATE = "Mon, 01 Jan 2024 00:00:00 GMT"
_HEADERS = {  # Azure's library aborts without them
    **dict.fromkeys(("Date", "Last-Modified", "x-ms-creation-time"), _DATE),
    **dict.fromkeys(("x-ms-server-encrypted", "x-ms-request-server-encrypted"), "false"),
    **dict.fromkeys(("x-ms-has-immutability-policy", "x-ms-has-legal-hold"), "false"),
    **dict.fromkeys(("ETag", "x-ms-request-id", "x-ms-copy-id", "x-ms-lease-id"), "0"),
    "x-ms-lease-state": "available",
    "x-ms-lease-status": "unlocked",
    "x-ms-blob-type": "BlockBlob",
    "x-ms-copy-status": "success",
}
_CODES = {403: "AccessDenied", 404: "BlobNotFound", 503: "Unavailable"}


class Store(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.objects, self.blocks, self.requests = {}, {}, []
        self.denied = set()  # of LIST, HEAD, GET, PUT and DELETE
        self.down = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def environment(self):
        return {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def s3(self, key, secret="secret"):
        return f"s3://key:{secret}@bucket/{key}?endpoint_override={self.address}&scheme=http&region=us-east-1"

    def gs(self, key):
        return f"gs://anonymous@bucket/{key}?endpoint_override={self.address}&scheme=http"

    def azure(self, key):
        return f"abfs://account@{self.address}/bucket/{key}?enable_tls=false&credential_kind=anonymous"

    def handle_error(self, *_):
        """A client that was stopped leaves in the middle of an answer."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def answer(self):
        store, url = self.server, urlsplit(self.path)
        key, query = _key(url.path), {name: one[0] for name, one in parse_qs(url.query).items()}
        body = self.body()
        action = "LIST" if "list-type" in query or query.get("comp") == "list" else self.command
        action = "PUT" if action == "POST" and ("uploads" in url.query or "uploadId" in query) else action
        store.requests.append((action, key))
        missing = key and key not in store.objects
        if store.down:
            self.reply(503)
        elif action in store.denied or (action == "HEAD" and missing and "LIST" in store.denied):
            self.reply(403)
        elif action == "LIST":
            self.reply(200, self.listing(query))
        elif query.get("comp") == "lease":
            self.reply(201 if self.headers["x-ms-lease-action"] == "acquire" else 200)
        elif action == "PUT":
            self.put(key, query, body)
        elif action == "DELETE":
            store.objects.pop(key, None)
            self.reply(202 if "x-ms-version" in self.headers else 204)
        elif query.get("action") == "getAccessControl":
            self.reply(400)  # Azure's answer where there is no hierarchical namespace
        elif missing:
            self.reply(404)
        elif span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            self.reply(206, store.objects[key][int(span[1]) : int(span[2]) + 1])
        else:
            self.reply(200, store.objects.get(key, b""))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            body = _unchunked(self.rfile)
        else:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        return _unchunked(io.BytesIO(body)) if self.headers["Content-Encoding"] == "aws-chunked" else body

    def put(self, key, query, body):
        store, source = self.server, self.headers["x-amz-copy-source"] or self.headers["x-ms-copy-source"]
        if source:
            store.objects[key] = store.objects[_key(urlsplit(source).path)]
            self.reply(202 if "x-ms-version" in self.headers else 200, b"<CopyObjectResult/>")
            return
        if self.command == "POST":  # begins or ends an upload in parts, as pyarrow 19 makes even for one byte
            if "uploadId" in query:
                store.objects[key] = store.blocks.pop(key, b"")
            self.reply(200, b"<CompleteMultipartUploadResult><UploadId>1</UploadId></CompleteMultipartUploadResult>")
            return
        if query.get("comp") == "block" or "partNumber" in query:
            store.blocks[key] = store.blocks.get(key, b"") + body
        else:
            store.objects[key] = store.blocks.pop(key, b"") if query.get("comp") == "blocklist" else body
        self.reply(201 if "x-ms-version" in self.headers else 200)

    def listing(self, query):
        found = {key: len(one) for key, one in self.server.objects.items() if key.startswith(query.get("prefix", ""))}
        if "list-type" not in query:
            return b"<EnumerationResults><Blobs/><NextMarker/></EnumerationResults>"
        entries = "".join(f"<Contents><Key>{key}</Key><Size>{size}</Size></Contents>" for key, size in found.items())
        return f"<ListBucketResult><KeyCount>{len(found)}</KeyCount>{entries}</ListBucketResult>".encode()

    def reply(self, status, body=b""):
        self.send_response(status)
        if status in _CODES:
            body = f"<Error><Code>{_CODES[status]}</Code></Error>".encode()
        kind = "text/plain" if self.command == "HEAD" else "application/xml"
        headers = _HEADERS | {"Content-Length": len(body), "Content-Type": kind}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def _unchunked(stream):
    body = b""
    while size := int(stream.readline(), 16):
        body += stream.read(size + 2)[:-2]
    while stream.readline().strip():  # checksums
        pass
    return body


def _key(path):
    return unquote(path).partition("bucket")[2].removeprefix("/")
