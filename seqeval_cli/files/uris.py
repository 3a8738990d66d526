"""The text of a URI: its parts, and how it is shown without its secrets."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote, unquote_to_bytes

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")  # one letter would be a drive
# People paste secrets as they are, with their slashes. Only a bucket's name is never followed by a port.
_LOGIN = (
    r"((?i:s3a?|gs|gcs)://[^/:@]*|\w[\w+]*://[^/:@\[]*(?=:(?![0-9]+(?:/|\Z)))|[^/]*//[^/:@]*(?=:[^/]*@))"
    r":([^@]*(?:@[^/@]*)*)@"
)
# In abfss://CONTAINER[:SECRET]@ACCOUNT.dfs.core.windows.net, what stands before the @ is no login.
_CONTAINER = r"(?is)(abfss?://[^/:@]+)(?::[^/]*)?(@[^/@]+\.(?:dfs|blob)\.core\.windows\.net(?:/.*)?)"
_QUERY = r"\?\w+="


def is_remote(path: str) -> bool:
    return "://" in path and _SCHEME.match(path) is not None


def _escaped(uri: str) -> str:
    """Percent-encode the secret, so that nothing in it passes for a folder, a wildcard or a NAME."""
    if not (login := re.match(_LOGIN, uri)):
        return uri
    return f"{login[1]}:{quote(unquote_to_bytes(os.fsencode(login[2])), safe='')}@{uri[login.end() :]}"


def split_query(uri: str) -> tuple[str, str]:
    """Split a URI from its `?key=value` options."""
    if not is_remote(uri):
        return uri, ""
    uri = _escaped(uri)
    query = re.search(_QUERY, uri)
    return (uri[: query.start()], uri[query.start() :]) if query else (uri, "")


def joined(folder: str, relative: str) -> str:
    bare, query = split_query(folder)
    return f"{bare.rstrip('/')}/{relative}{query}" if bare else relative


def location(path: str) -> str:
    """Drop a URI's login and options. What is left tells files apart, but only `shown` is safe to print."""
    if not is_remote(path):
        return path
    azure = re.fullmatch(_CONTAINER, bare := split_query(path)[0])
    return azure[1] + azure[2] if azure else re.sub(r"://[^/]*@", "://", bare, count=1)


def shown(path: str) -> str:
    """Spell a path as messages and results give it: without a URI's credentials."""
    if not is_remote(path):
        return path
    scheme = path.partition("://")[0]
    if login := re.match(_LOGIN, path):
        before, another, after = path[login.end() :].rpartition("@")
        if another:  # the secret may run on to there
            return f"{scheme}://..." + ("" if re.search(_QUERY, before) else "@" + re.split(_QUERY, after)[0])
    elif re.match(_LOGIN, path + "@") and "@" not in path and not re.match(r"[^/]*//[^/:]*:[0-9]+(/|\?|\Z)", path):
        return f"{scheme}://..."  # a login, of which the @ was forgotten
    return location(path)


def is_unclear(path: str) -> bool:
    """Return True if what is taken for the bucket and the key may be a part of the secret."""
    return shown(path) != location(path)


def concealed(text: str, arguments: Iterable[str]) -> str:
    """Take out of a message, perhaps a library's, the secrets of any URI among these arguments."""
    for argument in arguments:
        if not (scheme := _SCHEME.search(argument)):
            continue
        uri = argument[scheme.start() :]
        bare, query = split_query(uri)
        for whole in (uri, repr(uri)[1:-1], bare + query, bare):
            text = text.replace(whole, shown(uri))
        if login := re.match(_LOGIN, bare):
            text = text.replace(login[0], scheme[0])
        for secret in re.findall(r"(?<=[?&])(?:sig|\w*secret|\w*token)=[^&]+", query):
            text = text.replace(secret, secret.partition("=")[0] + "=...")
    return text


def on_disk(path: str) -> str | None:
    """Return the path on this machine, if that is where the file lies."""
    if not is_remote(path):
        return path
    if not path.startswith("file:///"):
        return None
    inner = path.removeprefix("file://")
    return inner[1:] if os.path.splitdrive(inner[1:])[0].endswith(":") else inner


def decoded(path: str) -> str:
    """Read a file:// URI's %20 as a space, unless a file or folder is named with it."""
    path = re.sub(r"^file:(//localhost)?/(?!/)", "file:///", path)  # as file managers and Java write them
    if "%" not in path or not is_remote(path) or (local := on_disk(path)) is None:
        return path
    named = local[: local.rindex("%")] + local[local.rindex("%") :].partition("/")[0]
    return path if os.path.lexists(named) else unquote(path, errors="surrogateescape")
