"""Records which proxy Python's hub client chooses for an address. It connects to nothing.

Usage: python scripts/make_proxy_fixtures.py
"""

import json
import os
from pathlib import Path
from unittest import mock

from huggingface_hub import close_session, get_session

OUT = (
    Path(__file__).parent.parent / "crates/truthpath-model/tests/expected/proxies.json"
)
SCHEMES = ["https://hub.test", "http://hub.test"]
NAMES = [
    "https://corp.test",
    "https://HUB.corp.test",
    "http://hub.corp.test:8080",
    "https://notcorp.test",
]
NUMBERS = ["https://192.0.2.7", "https://192.0.2.200", "https://[2001:db8::7]"]


def all_but(entries: str) -> dict[str, str]:
    return {"ALL_PROXY": "all", "NO_PROXY": entries}


CASES = [
    ({"ALL_PROXY": "http://all:1", "HTTPS_PROXY": "http://secure:1"}, SCHEMES),
    ({"HTTP_PROXY": "plain:1"}, SCHEMES),
    ({"HTTPS_PROXY": "upper", "https_proxy": "lower"}, SCHEMES),
    ({"HTTPS_PROXY": "upper", "https_proxy": "", "all_proxy": "all"}, SCHEMES),
    ({**all_but("hub.test"), "no_proxy": "other.test"}, SCHEMES),
    (all_but("other.test, *"), SCHEMES),
    (all_but("other.test, Corp.test,"), NAMES),
    (all_but(".corp.test"), NAMES),
    (all_but("*.corp.test"), NAMES),
    (all_but("corp.test:8080"), NAMES),
    (all_but("https://corp.test"), NAMES),
    (all_but("192.0.2.7,2001:db8::7"), NUMBERS),
    (all_but("192.0.2.0/25"), NUMBERS),
    (all_but("2001:db8::/32"), NUMBERS),
    (all_but("[2001:db8::7]"), NUMBERS),
]


def proxy_host(url: str) -> str | None:
    client = get_session()
    transport = client._transport_for_url(client.build_request("GET", url).url)
    proxy = getattr(getattr(transport, "_pool", None), "_proxy_url", None)
    return str(proxy.host.decode()) if proxy else None


def main() -> None:
    lines = []
    for variables, urls in CASES:
        with mock.patch.dict(os.environ, variables, clear=True):
            close_session()
            lines.append(
                json.dumps([variables, {url: proxy_host(url) for url in urls}])
            )
    OUT.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
