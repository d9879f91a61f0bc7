"""Runs the commands and the Python that the manual shows, and follows its links."""

import ast
import doctest
import os
import re
import shutil
import subprocess

import pytest
from driver.command import PROGRAMS, ROOT

from ptosched import cli
from ptosched.dispatch import cli as dispatch_cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = re.compile(r"^\$ ((?:.*[\\|]\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pattern_of(shown):
    lines = (line.rstrip() for line in shown.splitlines())
    return "".join(
        "(?:.*\n)*?" if line.strip() == "..." else re.escape(line) + "\n" for line in lines
    )


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_commands_print_what_the_page_shows(page, project):
    for block in blocks(page, "console"):
        for command, shown in COMMAND.findall(block):
            done = subprocess.run(["bash", "-c", f"exec 2>&1; {command}"], stdout=subprocess.PIPE)
            printed = "".join(line.rstrip() + "\n" for line in done.stdout.decode().splitlines())
            assert re.fullmatch(pattern_of(shown), printed), f"$ {command}\n{printed}"
            assert done.returncode == 0 or "error:" in shown, command


def test_the_python_page_runs(project):
    text = "\n".join(blocks(ROOT / "docs/python.md", "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {}, "python.md", None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert outcome.attempted
    assert not outcome.failed


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_option_is_in_the_manual():
    page = (ROOT / "docs/command-line.md").read_text()
    spellings = {word for option in cli.main.params for word in option.opts if word[0] == "-"}
    assert {word for word in spellings if f"`{word}" not in page} == set()


def test_every_option_of_the_replayer_is_in_the_manual():
    page = (ROOT / "docs/dispatch.md").read_text()
    options = (option for option in dispatch_cli.main.params if option.name != "version")
    assert {w for option in options for w in option.opts if w[0] == "-" and w not in page} == set()


def test_the_workflow_fails_only_for_the_change_that_does_harm(project, tmp_path):
    (workflow,) = blocks(ROOT / "docs/ci.md", "yaml")
    script = "\n".join(re.findall(r"run: (ptosched .*)", workflow))
    for folder in ("base/kernels", "kernels"):
        shutil.copytree("examples/amdgpu", folder)
    assert subprocess.run(["bash", "-ec", script]).returncode == 0
    shutil.copy("examples/sync/race.pto", "kernels")
    assert subprocess.run(["bash", "-ec", script]).returncode == 1
    assert "kernels/race.pto" in (tmp_path / "findings.sarif").read_text()


def test_every_warning_has_a_code_and_every_code_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("ci.md", "findings.md"))
    # The replayer's warnings are about its own inputs, and are no findings.
    paths = (path for path in ROOT.glob("ptosched/**/*.py") if "dispatch" not in path.parts)
    for path in paths:
        for call in (n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Call)):
            code = next((word.value for word in call.keywords if word.arg == "code"), None)
            assert code or getattr(call.func, "attr", "") != "warning", f"{path}:{call.lineno}"
            if isinstance(code, ast.Constant):
                assert f"`{code.value}`" in manual, f"{path}:{call.lineno}"
