"""Reading a report's HTML."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from PIL import Image

import shardwright as sw

MARKUP = "<img src=x onerror=\"document.title='owned'\"><script>&amp;{{7*7}}"
ALLOWED = {"src", "alt", "title", "class", "style", "id"}


class Page(HTMLParser):
    """The text, table rows and images of each section, by its id."""

    def __init__(self, html):
        super().__init__()
        self.text, self.rows, self.images, self.tags = {"": ""}, {}, {}, []
        self.section, self.in_cell = "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append((tag, attributes))
        if tag == "section":
            self.section = attributes["id"]
            self.text[self.section], self.rows[self.section], self.images[self.section] = "", [], []
        elif tag == "img":
            self.images[self.section].append(attributes)
        elif tag == "tr":
            self.rows[self.section].append([])
        elif tag in ("td", "th"):
            self.rows[self.section][-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text[self.section] += data
        if self.in_cell:
            self.rows[self.section][-1][-1] += data

    def row(self, section, name):
        return next(row[1:] for row in self.rows[section] if row[0] == name)


def page_of(dataset, folder):
    return Page(Path(sw.report(dataset, folder / "report.html")).read_text())


def pixels_of(image):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(image["src"].split(",")[1]))))


def assert_is_inert(page):
    assert "script" not in {tag for tag, _ in page.tags}
    for tag, attributes in page.tags:
        if tag == "img":
            assert attributes["src"].startswith("data:image/")
            assert set(attributes) <= ALLOWED
        else:
            assert not {"src", "href"} & set(attributes)
