"""Chromium on a viewer, for the tests that are marked `real`."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from enso.web import process
from tests.support.harness import PATIENCE, ROOT, until

SHOTS = ROOT / ".cache" / "screenshots"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "This test needs Chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def start_viewer(enso):
    """Start a viewer that ends with `enso`, and return the URL that lets the owner in."""
    enso.spawn("web", "start", "--foreground", "--port", 0)
    return until(lambda: process.find(enso.home).url)


@contextmanager
def tab(browser, url):
    """The owner's tab. It must end with a clean console, having asked nothing of any other site."""
    address = url.partition("?")[0]
    page, complaints = browser.new_page(base_url=address), []
    page.set_default_timeout(PATIENCE * 1000)
    expect.set_options(timeout=PATIENCE * 1000)
    page.on("console", lambda message: complaints.append(f"{page.url}: {message.text}"))
    page.on("pageerror", lambda error: complaints.append(f"{page.url}: {error}"))
    page.on("request", lambda asked: asked.url.startswith(address) or complaints.append(asked.url))
    page.goto(url)
    yield page
    page.close()
    assert not complaints


def follow(page, name):
    page.get_by_role("link", name=name).first.click()
