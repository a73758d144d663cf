import pytest

from tests.ui.browser import Browser
from tests.ui.serving import serving


@pytest.fixture(scope="package")
def site():
    with serving("--local") as address:
        yield address


@pytest.fixture(scope="package")
def _chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(_chromium):
    _chromium.errors()
    yield _chromium
    _chromium.open("about:blank")
