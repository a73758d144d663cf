import pytest

from tests.support import examples
from tests.ui.browser import Browser
from tests.ui.serving import latest_run, serving


@pytest.fixture(scope="package")
def site():
    with serving("--local") as address:
        yield address


@pytest.fixture(scope="package")
def pagerank(site, tmp_path_factory):
    """The address of the example's finished run."""
    examples.run_copy("pagerank", tmp_path_factory.mktemp("pagerank"))
    return latest_run(site, "pagerank")


@pytest.fixture(scope="package")
def _chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(_chromium):
    """A test fails if it leaves an error in the console."""
    _chromium.errors()
    yield _chromium
    errors = _chromium.errors()
    _chromium.open("about:blank")
    assert errors == []
