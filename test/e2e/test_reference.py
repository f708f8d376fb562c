"""The docs agree with the code: generated pages, excerpts of IR, links and paths."""

import re
import shlex

import pytest


@pytest.mark.parametrize("page", ["graph.md", "kernel.md", "plan.md", "passes.md"])
def test_page_is_up_to_date(kiln, repository, page):
    generated = kiln.path.parent.parent / "generated/reference" / page
    committed = repository / "docs/reference" / page
    assert committed.read_text() == generated.read_text(), "run tools/build reference"


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_architecture_page_shows_real_ir(kiln, repository, tmp_path):
    page = (repository / "docs/architecture.md").read_text()
    (tmp_path / "examples").symlink_to(repository / "examples")
    kiln(*shlex.split(code_blocks(page, "sh")[0].replace("\\\n", ""))[1:], cwd=tmp_path)

    [source] = code_blocks(page, "cpp")
    assert source in (repository / "compiler/frontend/Bert.cpp").read_text()
    excerpts = code_blocks(page, "mlir")
    assert excerpts
    for excerpt in excerpts:
        name, *shown = excerpt.splitlines()
        dump = (tmp_path / "ir" / name.removeprefix("// ")).read_text()
        # Each search goes on from the last match, so the lines must also be in order.
        lines = (re.sub(r" loc\(#loc\d*\)$", "", line.strip()) for line in dump.splitlines())
        for line in shown:
            pattern = ".*".join(map(re.escape, line.strip().split("...")))
            assert any(re.fullmatch(pattern, real) for real in lines), f"{name}: {line}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_and_source_paths_exist(repository):
    broken = []
    for page in [*repository.glob("*.md"), *repository.glob("docs/*.md")]:
        text = page.read_text()
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
        roots = "runtime|compiler|dialects|passes|kernels|tools|test|python/kiln|cmake|examples"
        paths = re.findall(rf"`((?:{roots})/[\w./-]*)[` ]", text)
        broken += [f"{page.name}: {path}" for path in paths if not (repository / path).exists()]
    assert not broken
