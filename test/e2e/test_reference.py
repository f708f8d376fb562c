"""The pages of docs/reference/ that TableGen writes are up to date."""

import pytest


@pytest.mark.parametrize("page", ["graph.md", "kernel.md", "plan.md", "passes.md"])
def test_page_is_up_to_date(kiln, repository, page):
    generated = kiln.path.parent.parent / "generated/reference" / page
    committed = repository / "docs/reference" / page
    assert committed.read_text() == generated.read_text(), "run tools/build reference"
