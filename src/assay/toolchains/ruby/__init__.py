"""Ruby, with RSpec, Minitest or test-unit."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from assay.toolchains.check import Check
from assay.toolchains.manifests import Project
from assay.toolchains.output.findings import Findings
from assay.toolchains.ruby.output import read_rspec_report, read_ruby
from assay.toolchains.toolchain import Install, PackageToolchain, Runner, Words
from assay.toolchains.words import any_name

_LOAD_TESTS = """ruby -Ilib -Itest -e 'Dir["./test/**/{test_*,*_test}.rb"].sort.each { |file| require file }'"""


def _narrow_rspec(arguments: Words, targets: Sequence[str]) -> Words:
    split = [target.partition(" > ") for target in targets]
    files = dict.fromkeys(file for file, _, _ in split if re.fullmatch(r"\S*(\.rb(:\d+)?|/\S*)", file))
    names = [name or file for file, _, name in split if name or file not in files]
    # One example's name would hide the rest of a whole file.
    chosen = [f"--example={name}" for name in names] if len(names) == len(targets) else []
    return [*(word for word in arguments if word.rstrip("/") != "spec"), *files, *chosen]


def _narrow_rake(arguments: Words, targets: Sequence[str]) -> Words:
    if all(target.endswith(".rb") for target in targets):
        return [*arguments, f"TEST={targets[0]}"] if len(targets) == 1 else arguments
    # Rake hands these options to a shell, so nothing but plain words may be in them.
    names = re.sub(r"[^\w|]", ".", "|".join(target.rpartition("#")[2].replace("|", ".") for target in targets))
    return [*arguments, f"TESTOPTS=-v '--name=/{names}/'"]


def _narrow_rails(arguments: Words, targets: Sequence[str]) -> Words:
    if all(target.endswith(".rb") for target in targets):
        return [*arguments, *targets]
    return [*arguments, f"--name=/{any_name(targets)}/"]


def _test_task(rakefile: str) -> str:
    named = re.search(r"(?<!RSpec::Core::Rake)TestTask\.new[ (]+:(\w+)", rakefile)
    return named[1] if named and not re.search(r"[ (]:test\b|\btest:", rakefile) else "test"


class Ruby(PackageToolchain):
    name = "ruby"
    languages: ClassVar = {"ruby": ".rb"}
    markers = ("Gemfile", "Rakefile", ".rspec", "*.gemspec")
    programs = r"ruby|bundle|rake|rspec|rails|rubocop"
    test_commands = r"rspec|rake (?:test|spec)|rails test"
    launchers = r"bundle exec"
    runners = (
        Runner(
            "rspec",
            "test",
            last_flags=("--format=progress", "--format=json", "--out={report}"),
            read=read_ruby,
            read_report=read_rspec_report,
            narrow=_narrow_rspec,
            counts=True,
            own_output="--out|-o$|--dry-run",
        ),
        Runner(r"rake test", "test", ("TESTOPTS=-v",), read=read_ruby, narrow=_narrow_rake, own_output="TESTOPTS"),
        Runner(r"rails test", "test", ("-v",), read=read_ruby, narrow=_narrow_rails),
        Runner(r"rubocop", "lint", ("--format=emacs", "--cache=false"), own_output="--format|-f$"),
    )
    missing_program = r"^bundler: command not found|^Install missing gem executables|can't find executable"
    test_files = r"(?:[^/]*_(?:tests?|spec)|(?:test|spec)_(?!helper)[^/]*)\.rb"
    test_support = r"(?:test|spec|rails)_helper\.rb"
    judge_files = r"Rakefile|[^/]*\.rake|\.rspec(?:-local)?|\.simplecov|\.rubocop\w*\.yml|\.standard\.yml"
    shadows = r"(?:minitest|rspec|test/unit)(?:\.rb|/autorun\.rb)"
    import_roots = ("lib",)
    steers_runner = (
        r"\bat_exit\b[^\n]*\bexit!?\b|\b(?:module|class) (?:Minitest|RSpec)\b|\bMinitest::(?:Skip|Assertions)\b"
    )
    exits_on_load = r"^exit!?(?:[ (](?:0|true)\)?)?\s*$"
    package_name = r"[A-Za-z][\w-]*"
    package_example = "rack"

    def checks(self, project: Project) -> Iterator[Check]:
        # Bundler writes the lock when it installs, so without one the gems are the system's.
        bundle = "bundle exec " if any(folder.has("Gemfile.lock", "gems.locked") for folder in project.upward()) else ""
        tests = [path for path in project.files if re.search(rf"(^|/){self.test_files}$", path)]
        if any(path.startswith("spec/") for path in tests) and self._uses_rspec(project, tests):
            yield project.check("test", f"{bundle}rspec")
        elif tests and project.text("bin/rails"):
            yield project.check("test", "bin/rails test")
        elif tests and re.search(r"TestTask|task[ (]+:?['\"]?test\b|Hoe\b", project.text("Rakefile")):
            yield project.check("test", f"{bundle}rake {_test_task(project.text('Rakefile'))}")
        elif any(path.startswith("test/") for path in tests):
            yield project.check("test", bundle + _LOAD_TESTS)
        # Many keep a configuration only for their editor.
        if project.has(".rubocop.yml") and re.search(r"(?m)^ +rubocop \(", project.text("Gemfile.lock")):
            yield project.check("lint", f"{bundle}rubocop")

    def _uses_rspec(self, project: Project, tests: Sequence[str]) -> bool:
        """Minitest has specs too."""
        texts = map(project.text, ("spec/spec_helper.rb", "spec/helper.rb", tests[0]))
        return project.has(".rspec") or "minitest" not in "".join(texts)

    def read_output(self, lines: Sequence[str]) -> Findings:
        return read_ruby(lines)

    def loaded_binaries(self, root: Path, left_out: Collection[str]) -> Iterator[Path]:
        return (root / path for path in left_out if re.fullmatch(r"lib/.*\.(so|bundle)", path))

    def fetch_command(self, project: Project) -> str:
        return "bundle install" if project.has("Gemfile") else ""

    def lacks_packages(self, project: Project, output: str) -> bool:
        if re.search(r"Bundler::Gem(NotFound|Missing)|Could not find gem|Run `bundle install`", output):
            return True
        needs = "".join(project.text(name) for name in project.names if name == "Gemfile" or name.endswith(".gemspec"))
        wanted = re.findall(r"cannot load such file -- (\w+)", output)
        return any(re.search(rf"(gem|dependency)[ (]+['\"]{name}\b", needs) for name in wanted)

    def install(self, project: Project, package: str) -> Install:
        return Install(project.path, [["bundle", "add", package]])
