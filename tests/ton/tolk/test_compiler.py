import os

import pytest

from chainjig.ton.builds import SourceFiles
from chainjig.ton.errors import CompileError
from chainjig.ton.packages import TOLK_RELEASES, tolk_package
from chainjig.ton.tolk import compiler as compiler_module
from chainjig.ton.tolk.compiler import Compiler

MAIN = 'import "{}"\nget fun run(): int {{ return number(); }}\nfun main() {{}}'


def number(n):
    return f"fun number(): int {{ return {n}; }}"


@pytest.fixture
def compiles(monkeypatch):
    """Grows each time that the compiler really runs."""
    runs, real = [], Compiler._compile
    monkeypatch.setattr(Compiler, "_compile", lambda *args: runs.append(1) or real(*args))
    return runs


@pytest.mark.parametrize("version", TOLK_RELEASES)
def test_each_compiler_works_before_and_after_an_error(tmp_path, method, value, version):
    compiler = Compiler(tolk_package(tmp_path, version))
    with pytest.raises(CompileError, match=r"^method\.tolk:2:\d+: error: undefined symbol `nope`"):
        method("return nope;", compiler=compiler)
    with pytest.raises(CompileError, match="NOSUCHOP"):
        method("bad();", 'fun bad(): void asm "NOSUCHOP";', compiler=compiler)
    compiled = method("return blockchain.now() * 2;", 'import "@stdlib/tvm-dicts"', compiler)
    assert value(compiled) == 2468


def test_an_error_in_an_import_names_that_file(project, compiler):
    project("my lib/é.tolk", '\r\n\r\nfun number(): int { return "é"; }')
    with pytest.raises(CompileError, match=r"^my lib/é\.tolk:3:\d+: error: .*`int`") as caught:
        compiler.compile(project("main.tolk", MAIN.format("my lib/é")))
    assert 'return "é";' in str(caught.value)


def test_only_the_start_of_a_path_is_taken_for_the_working_directory(project, compiler, tmp_path):
    with pytest.raises(CompileError) as caught:
        compiler.compile(project("main.tolk", MAIN.format(f"/elsewhere{tmp_path}/lib")))
    assert f"Cannot read /elsewhere{tmp_path}/lib.tolk" in str(caught.value)


@pytest.mark.parametrize("version", ["0.99", "1.4"])
def test_bom_crlf_and_any_characters_in_paths(project, tmp_path, value, version):
    project("a b/данные 😀/lib.tolk", f"\ufeff// привет 😀\r\n{number(7)}\r\n")
    text = "\ufeff" + MAIN.format("lib").replace("\n", "\r\n")
    entry = project("a b/данные 😀/mon été.tolk", text)
    assert value(Compiler(tolk_package(tmp_path, version)).compile(entry)) == 7


@pytest.mark.parametrize(
    ("imported", "words"),
    [
        ("absent", "Cannot read absent.tolk: No such file"),
        ("folder/", "folder/ is a folder"),
        ("latin", "latin.tolk:1 is not UTF-8"),
        ("wide", "wide.tolk has a NUL character"),
        ("@lib/a", "@lib is not known: add it to the setting ton.path_mappings"),
        ("@stdlib/nope", "@stdlib/nope.tolk is not in the standard library of @ton/tolk-js 1.4.2"),
    ],
)
def test_a_bad_import_gives_its_line_and_why(project, compiler, imported, words):
    project("latin.tolk", "// é".encode("latin-1"))
    project("wide.tolk", number(1).encode("utf-16-le"))
    with pytest.raises(CompileError, match=r"^main\.tolk:1:") as caught:
        compiler.compile(project("main.tolk", MAIN.format(imported)))
    assert words in str(caught.value)


def test_long_and_deep_expressions_compile(method, value):
    assert value(method(f"return {'(' * 300}1{')' * 300} + {'+'.join('1' * 500)};")) == 501


def test_endless_nesting_is_a_compile_error(method):
    with pytest.raises(CompileError, match=r"^method\.tolk, or a file .* nests too deeply"):
        method(f"return {'(' * 50_000}1{')' * 50_000};")


def test_ctrl_c_arrives_and_leaves_the_compiler_usable(
    project, compiler, method, value, ctrl_c, monkeypatch
):
    def reply(files, path, reads, real=SourceFiles.reply):
        if not timer.ident:
            timer.start()
        return real(files, path, reads)

    monkeypatch.setattr(SourceFiles, "reply", reply)
    for n in range(5):
        # Timed from one of the compiler's calls to us, so that it is pending at a later one.
        with ctrl_c(0.002) as timer:
            entry = project("main.tolk", f"fun main() {{ return {n}; }}")
            compiler.compile(entry)
            timer.join()
    assert value(method("return 1;")) == 1


@pytest.mark.parametrize("version", ["0.99", "1.4"])
def test_ctrl_c_stops_a_compile_that_would_never_end(tmp_path, method, value, ctrl_c, version):
    compiler = Compiler(tolk_package(tmp_path, version))
    assert value(method("return 1;", compiler=compiler)) == 1
    with ctrl_c(0.5) as timer:
        timer.start()
        method("spin();", 'fun spin(): void asm "{ 0 } until";', compiler)
    assert value(method("return 2;", compiler=compiler)) == 2


def test_each_text_of_an_import_has_its_own_entry(project, compiler, compiles, cache, value):
    entry, found = project("main.tolk", MAIN.format("lib/a")), []
    project("lib/a.tolk", '// import "absent"\nimport "../b"\nfun number() { return inner(); }')
    for n in (1, 2, 1, 2):
        project("b.tolk", f"fun inner(): int {{ return {n}; }}")
        found.append(value(compiler.compile(entry)))
    entries = [path for path in (cache / "tolk").iterdir() if not path.suffix]
    assert (found, len(compiles), len(entries)) == ([1, 2, 1, 2], 2, 2)


def test_an_import_that_was_not_foreseen_is_still_watched(project, compiler, value, monkeypatch):
    monkeypatch.setattr(compiler_module, "imports_in", lambda text: [])
    entry = project("main.tolk", MAIN.format("lib"))
    for n in (1, 2):
        project("lib.tolk", number(n))
        assert value(compiler.compile(entry)) == n


def test_nothing_is_compiled_when_nothing_changed(project, compiler, compiles):
    library, entry = project("lib.tolk", number(1)), project("main.tolk", MAIN.format("lib"))
    first = compiler.compile(entry)
    library.touch()
    assert (Compiler(compiler.package).compile(entry), len(compiles)) == (first, 1)
    assert list(first.sources) == [str(entry), str(library)]


def test_a_change_deep_in_the_imports_is_seen_whatever_its_size_and_time(project, compiler, value):
    project("lib/outer.tolk", 'import "../inner"\nfun number(): int { return inner(); }')
    inner = project("inner.tolk", "fun inner(): int { return 1; }")
    entry, before = project("main.tolk", MAIN.format("lib/outer")), inner.stat()
    assert value(compiler.compile(entry)) == 1
    inner.write_text("fun inner(): int { return 2; }")
    os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value(compiler.compile(entry)) == 2
    inner.unlink()
    with pytest.raises(CompileError, match=r"Cannot read inner\.tolk"):
        compiler.compile(entry)


def test_another_compiler_or_option_gets_its_own_result(project, compiler, tmp_path):
    entry = project("main.tolk", "fun main() { return 1; }")
    plain, marked = compiler.compile(entry), compiler.compile(entry, debug=True)
    older = Compiler(tolk_package(tmp_path, "1.3")).compile(entry)
    assert (plain.debug, bool(marked.debug["marks"])) == (None, True)
    assert (bool(plain.abi), older.abi) == (True, None)
    assert marked.code_hash == plain.code_hash


def test_a_changed_mapping_or_redirect_is_seen(project, compiler, value):
    files = [project(f"v{n}/lib.tolk", number(n)) for n in (1, 2)]
    entry = project("main.tolk", MAIN.format("@lib/lib"))
    mapped = [Compiler(compiler.package, {"@lib": file.parent}).compile(entry) for file in files]
    renames = [{"@lib/lib.tolk": str(file)} for file in files]
    redirected = [compiler.compile(entry, redirect=names.get) for names in renames]
    assert [value(compiled) for compiled in mapped + redirected] == [1, 2, 1, 2]


def test_a_changed_provided_text_is_seen(project, compiler, value):
    library, entry = str(project("lib.tolk", number(1))), project("main.tolk", MAIN.format("lib"))
    texts = [None, {library: number(2)}, {library: number(3)}, None]
    assert [value(compiler.compile(entry, provided=text)) for text in texts] == [1, 2, 3, 1]


def test_a_changed_installed_compiler_is_seen(compiler, install, method, value, tmp_path):
    install(compiler.package)
    stdlib = tmp_path / "node_modules/@ton/tolk-js/dist/stdlib.tolk.js"

    def now():
        return value(method("return blockchain.now();", "", Compiler(tolk_package(tmp_path))))

    assert now() == 1234
    stdlib.write_bytes(stdlib.read_bytes().replace(b'"NOW"', b'"TEN"'))
    assert now() == 10


def test_a_damaged_result_is_compiled_again(method, cache, compiles):
    first = method("return 1;")
    (entry,) = [path for path in (cache / "tolk").iterdir() if not path.suffix]
    entry.write_bytes(entry.read_bytes().replace(b"te6cc", b"te6cd"))
    assert (method("return 1;"), method("return 1;"), len(compiles)) == (first, first, 2)


def test_a_damaged_layout_is_read_again(compiler, unshare):
    layout, damaged = compiler.build.layout, []
    for entry in unshare("wasm").iterdir():
        if entry.stat().st_size < 100_000 and entry.read_bytes().startswith(b'{"imports"'):
            entry.unlink()
            entry.write_text('{"imports": []}')
            damaged.append(entry)
    assert Compiler(compiler.package).build.layout == layout
    assert sum(b"tolk_compile" in entry.read_bytes() for entry in damaged) == 1


@pytest.mark.parametrize(
    ("top", "dependency", "advice"),
    [
        ("// Old.\ntolk 1.0", "1.2.0", "a.tolk asks for Tolk 1.0, and this is Tolk 1.4.2. Use"),
        ("", "^1.2.0", "package.json asks for Tolk 1.2, and this is Tolk 1.4.2. Use --tolk 1.2"),
        ("tolk 0.7", "latest", "--tolk takes only 0.99.0"),
        ("tolk 1.4", "1.2.0", None),
        ("// tolk 1.0", "latest", None),
    ],
)
def test_an_error_names_the_version_that_is_asked_for(compiler, project, top, dependency, advice):
    project("package.json", f'{{"devDependencies": {{"@ton/tolk-js": "{dependency}"}}}}')
    with pytest.raises(CompileError, match="missing") as caught:
        compiler.compile(project("a.tolk", f"{top}\nfun main() {{ missing(); }}"))
    assert advice in str(caught.value) if advice else "--tolk" not in str(caught.value)
