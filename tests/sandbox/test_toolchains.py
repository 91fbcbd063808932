"""Real toolchains, with default settings, under each backend."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.commands import succeed

from assay.workspace.sandbox.inside.seeding import SPARE_FILES

UV = shutil.which("uv", path=str(Path(sys.executable).parent)) or "uv"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


async def test_pytest_with_a_loopback_server_and_asyncio(shell, project):
    test = """
import asyncio, time

def test_serves(tmp_path):
    async def greet(reader, writer):
        await asyncio.to_thread(time.sleep, 1)
        writer.write(b"hello")
        writer.close()

    async def main():
        async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
            reader, _ = await asyncio.open_connection("localhost", server.sockets[0].getsockname()[1])
            return await reader.read()

    (tmp_path / "reply").write_bytes(asyncio.run(main()))
    assert (tmp_path / "reply").read_bytes() == b"hello"
"""
    write(project, {"test_server.py": test})
    output = await succeed(shell, [sys.executable, "-m", "pytest"], env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "1 passed" in output


@needs("go")
async def test_go_test_with_a_module_that_the_user_has_downloaded(open_shell, project, home):
    downloads = home / "go/pkg/mod/cache/download/example.invalid/two/@v"
    write(downloads, {"v1.0.0.mod": "module example.invalid/two\n", "v1.0.0.info": '{"Version":"v1.0.0"}'})
    with zipfile.ZipFile(downloads / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.invalid/two@v1.0.0/two.go", "package two\nconst Two = 2\n")
    test = 'package a\nimport ("testing"; "example.invalid/two")\nfunc TestTwo(t *testing.T) { t.Log(two.Two) }'
    write(project, {"go.mod": "module a\ngo 1.18\nrequire example.invalid/two v1.0.0\n", "a_test.go": test})
    options = {"GOSUMDB": "off", "GOFLAGS": "-mod=mod"}
    assert "ok" in await succeed(open_shell(), "go test -vet=off ./...", env=options)


@needs("cargo")
async def test_cargo_test(shell, project):
    manifest = '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'
    write(project, {"Cargo.toml": manifest, "src/lib.rs": "#[test] fn adds() { assert_eq!(1 + 1, 2) }"})
    assert "1 passed" in await succeed(shell, "cargo test --lib")


@needs("npm")
async def test_npm_test_with_the_users_settings_but_not_their_tokens(open_shell, project, home):
    write(home, {".npmrc": "init-license=Zlib\n//registry.invalid/:_authToken=made-up\n"})
    script = "node -p process.env.npm_config_init_license && cat $npm_config_userconfig"
    write(project, {"package.json": json.dumps({"scripts": {"test": script}})})
    output = await succeed(open_shell(), "npm test")
    assert "Zlib" in output and "made-up" not in output


@needs(UV)
async def test_uv_run(shell, project):
    write(project, {"pyproject.toml": '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"\n'})
    assert "42" in await succeed(shell, [UV, "run", "--python", sys.executable, "python", "-c", "print(6 * 7)"])


@needs(UV)
@pytest.mark.parametrize("backend", ["landlock" if sys.platform == "linux" else "seatbelt"])
async def test_uv_installs_what_the_user_has_downloaded_with_no_network(open_shell, project, outside, monkeypatch):
    with zipfile.ZipFile(outside / "two-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("two.py", "TWO = 2\n")
        wheel.writestr("two-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: two\nVersion: 1\n")
        wheel.writestr("two-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("two-1.dist-info/RECORD", "")
    monkeypatch.setenv("UV_CACHE_DIR", str(outside / "cache"))
    serve = [sys.executable, "-u", "-m", "http.server", "0", "-b", "127.0.0.1", "-d", outside]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        url = f"http://127.0.0.1:{server.stdout.readline().split()[5]}/two-1-py3-none-any.whl"
        install = [UV, "pip", "install", "--no-config", "--no-index", "--python", sys.executable, url, "--target"]
        try:
            subprocess.run([*install, outside / "first"], check=True, capture_output=True)
        finally:
            server.kill()
    await succeed(open_shell(), [*install, "second"])
    assert (project / "second/two.py").read_text() == "TWO = 2\n"
    assert not (project / "second/two.py").is_symlink()


async def test_caches_last_between_conversations_and_belong_to_one_project(open_shell, outside):
    first = open_shell()
    note = (await succeed(first, 'mkdir -p "$GOCACHE" && echo x > "$GOCACHE/note" && echo "$GOCACHE/note"')).strip()
    first.close()
    await succeed(open_shell(), 'test -e "$GOCACHE/note"')
    await succeed(open_shell(outside), f'! test -e "$GOCACHE/note" && ! echo y > {note}')


async def test_the_users_cache_is_drawn_on_but_never_written(open_shell, project, home):
    crate, entry = "registry/cache/index/two-1.crate", "registry/index/index/.cache/3/t/two"
    write(home / ".cargo", {crate: "crate", entry: "entry", "credentials.toml": "made-up"})
    write(project, {"Cargo.toml": ""})
    line = f'cd "$CARGO_HOME" && cat {crate} {entry} && echo new > {entry} && ! test -e credentials.toml'
    assert await succeed(open_shell(), f"{line} && ! (echo new > {crate}) 2>/dev/null") == "crateentry"
    assert (home / ".cargo" / entry).read_text() == "entry"
    write(home / ".cargo", {"registry/cache/index/three-1.crate": "later"})
    assert await succeed(open_shell(), 'cat "$CARGO_HOME"/registry/cache/index/three-1.crate') == "later"


@pytest.mark.parametrize("backend", ["landlock" if sys.platform == "linux" else "seatbelt"])
async def test_of_a_huge_cache_only_what_the_project_names_and_a_little_more_is_taken(open_shell, project, home):
    crates = home / ".cargo/registry/cache/index"
    write(crates, {f"crate{number}-1.0.0.crate": "" for number in range(SPARE_FILES + 200)})
    write(project, {"Cargo.lock": "".join(f'name = "crate{number}"\n' for number in range(100))})
    listing = 'ls "$CARGO_HOME"/registry/cache/index'
    taken = (await succeed(open_shell(), listing)).split()
    assert len(taken) == SPARE_FILES + 100
    assert {f"crate{number}-1.0.0.crate" for number in range(100)} <= set(taken)
    shutil.rmtree(home / ".cargo")
    assert await succeed(open_shell(), listing) == ""
