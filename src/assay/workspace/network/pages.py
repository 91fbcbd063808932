"""Fetching a web page through the proxy, and turning it into Markdown."""

import asyncio
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin

import httpx2
from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from markdownify import MarkdownConverter

from assay.errors import ToolError
from assay.escapes import strip_escapes
from assay.text import decode
from assay.version import VERSION
from assay.workspace.network.gate import Gate, wait_for

MAX_PAGE_BYTES = 5 * 2**20
MAX_REDIRECTS = 10
FETCH_SECONDS = 60

# Without compression, the limit on bytes is also one on memory.
_HEADERS = {
    "User-Agent": f"assay/{VERSION}",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "identity",
}
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_NOT_CONTENT = "script, style, noscript, template, svg, iframe, nav, [role=navigation], [hidden], a.headerlink"


@dataclass(frozen=True)
class Page:
    # Where the last redirect led.
    url: str
    status: int
    media_type: str
    charset: str | None
    content: bytes
    is_cut: bool

    def text(self) -> str | None:
        """The page as Markdown if it is HTML that parses, as it stands if it is other text, and otherwise None."""
        if self.media_type in _HTML_TYPES:
            with suppress(ParserRejectedMarkup):
                return strip_escapes(_markdown(self))
        if self.media_type == "application/pdf":
            return None
        if self.charset:
            with suppress(LookupError, UnicodeError):
                return strip_escapes(self.content.decode(self.charset, errors="replace").removeprefix("\ufeff"))
        decoded = decode(self.content)
        return strip_escapes(decoded.text) if decoded else None


async def fetch(url: str, proxy_port: int, gate: Gate) -> Page:
    """Every redirect goes through the proxy too, and so by the rules. Raises ToolError."""
    task = asyncio.create_task(_get(url, proxy_port))
    try:
        await wait_for(task, FETCH_SECONDS, gate)
        if not task.done():
            raise ToolError(f"the page did not arrive within {FETCH_SECONDS} s. Try again, or go on without it.")
        return task.result()
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        cause = str(error) or type(error).__name__
        raise ToolError(f"the page could not be fetched ({cause}). Check the URL.") from None
    finally:
        task.cancel()


async def _get(url: str, proxy_port: int) -> Page:
    async with httpx2.AsyncClient(proxy=f"http://127.0.0.1:{proxy_port}", headers=_HEADERS, timeout=None) as client:
        request = client.build_request("GET", url)
        # Redirects are followed here because the client would read each one's body, however long.
        for _ in range(MAX_REDIRECTS + 1):
            response = await client.send(request, stream=True)
            try:
                if response.next_request is None:
                    return await _read(response)
                request = response.next_request
            finally:
                await response.aclose()
    raise ToolError(f"the page redirects more than {MAX_REDIRECTS} times. Try another URL.")


async def _read(response: httpx2.Response) -> Page:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_PAGE_BYTES:
            break
    return Page(
        str(response.url),
        response.status_code,
        response.headers.get("content-type", "").partition(";")[0].strip().lower(),
        response.charset_encoding,
        bytes(content[:MAX_PAGE_BYTES]),
        len(content) > MAX_PAGE_BYTES,
    )


def _markdown(page: Page) -> str:
    with warnings.catch_warnings(action="ignore"):  # It warns of pages that look like XML or like a file's name.
        soup = BeautifulSoup(page.content, "html.parser", from_encoding=page.charset)
    title = soup.title.get_text(strip=True) if soup.title else ""
    for part in soup.select(f"title, {_NOT_CONTENT}"):
        part.extract()
    body: Tag = soup.select_one("main, [role=main]") or soup
    for link in body.select("a[href]"):
        with suppress(ValueError):
            link["href"] = urljoin(page.url, str(link["href"]))
    for image in body.select("img"):
        image.replace_with(str(image.get("alt", "")))
    try:
        converter = MarkdownConverter(
            heading_style="ATX", bullets="-", escape_underscores=False, escape_asterisks=False
        )
        text = converter.convert_soup(body)
    except (RecursionError, ValueError):  # Nested too deeply, or a list that starts at no number.
        text = body.get_text("\n")
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return f"# {title}\n\n{text}" if title and not body.find("h1") else text
