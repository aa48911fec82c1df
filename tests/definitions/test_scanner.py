"""The source scanner. Each source is inline, so its expected names and lines are evident."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubinsize.definitions.declarations import RequestedNames
from cubinsize.definitions.scanner import find_definitions, scan_files
from cubinsize.definitions.tree import SourceFile
from cubinsize.names.parser import parse_name
from cubinsize.query.definitions import DefinitionIndex

LINE_MARKER = "// here"
PLAIN = "template <typename T, int N>\n__global__ void k(T* out) {} // here"
KERNEL = "k<float, 4>(float*)"


def scan_sources(files, *names):
    files = {"a.cu": files} if isinstance(files, str) else files
    sources = [SourceFile(f"/{name}", name, text.encode()) for name, text in files.items()]
    kernels = {parse_name(name).leaf.name for name in names}
    return DefinitionIndex(scan_files(sources, RequestedNames(kernels, {"Traits", "Inner"})))


def find_marked_line(files):
    files = {"a.cu": files} if isinstance(files, str) else files
    (location,) = [
        (name, line_number)
        for name, text in files.items()
        for line_number, line in enumerate(text.split("\n"), 1)
        if LINE_MARKER in line
    ]
    return location


def resolve_kernel(files, kernel, source=None):
    names, location = scan_sources(files, kernel).match_kernel(kernel, source)
    return " ".join(name or "?" for name in names), location and (location.file, location.line)


CASES = {
    "plain": (PLAIN, KERNEL, "T N"),
    "BOM and CRLF": ("\ufeff#define A \\\r\n 1\r\n" + PLAIN.replace("\n", "\r\n"), KERNEL, "T N"),
    "no template": ("\n\nstatic __global__ void k(int n = 3) {} // here", "k(int)", ""),
    "extern C": ('namespace a { extern "C" {\n__global__ void k(void) {} // here\n}}', "k", ""),
    "comments and literals": (
        "/* template <class A, int B> __global__ void k(A*) {} \n } */ auto a = \"}{{\";\n"
        "char b = '{'; int c = 1'000; auto d = R\"x(\n \" { )x\"; // { \\\n {\n" + PLAIN,
        KERNEL,
        "T N",
    ),
    "a prototype": ("template <class U, int M> __global__ void k(U*);\n" + PLAIN, KERNEL, "T N"),
    "a host namesake": ("template <class U, int M> void k(U*) {}\n" + PLAIN, KERNEL, "T N"),
    "defaults": (
        "template <class T = pair<int, vector<char>>, int N = (3 > 2), bool B = is<T>{},\n"
        "  std::enable_if_t<(N < 9), int> = 0, template <class, int> class C = D>\n"
        "__global__ void __launch_bounds__(N, 2)\nk(T* out) {} // here",
        "k<float, 4, true, 0, D>(float*)",
        "T N B ? C",
    ),
    "function pointers": (
        "template <float (*f)(float x), float g(float), float (&h)(float), float (*)(float),\n"
        "  auto (* const i)(int, ...) -> int, float (*(*j)(int))(float), float (l)(float) = one>\n"
        "__global__ void k() {} // here",
        "k<&a(float), &a(float), a(float), &a(float), &b(int, ...), &c(int), &one(float)>()",
        "f g h ? i j l",
    ),
    "member pointers and arrays": (
        "template <int A::*m, int (A<2>::*f)(int) const, const int (&r)[4], int a[2], char* p>\n"
        "__global__ void k() {} // here",
        "k<&A::x, &A<2>::get(int) const, table, table, text>()",
        "m f r a p",
    ),
    "deduced and dependent types": (
        "template <auto A, decltype(A) B, decltype(auto) C, class T, typename T::size D,\n"
        "  [[maybe_unused]] enum Mode E> __global__ void k(auto x) {} // here",
        "k<1, 2, true, S, 3, (Mode)0, int>(int)",
        "A B C T D E ?",
    ),
    "concepts": (
        "template <std::integral T, Same<int> U, Small auto N, Number... Ts> requires (N < 9)\n"
        "  && requires (T t) { t + t; } __global__ void k(T*) {} // here",
        "k<int, int, 1, float>(int*)",
        "T U N Ts[0]",
    ),
    "comparisons in defaults": (
        "template <int N, bool A = N<4, class T = pair<int, char>, bool B = sizeof(T) < 2,\n"
        "  bool C = N >= 2, template <class = void> class D = E> __global__ void k() {} // here",
        "k<1, true, int, false, false, E>()",
        "N A T B C D",
    ),
    "unnamed parameters": (
        "template <class, unsigned int, Mode, lib::Mode, const bool, int*, int N,\n"
        "  typename std::enable_if<N == 1>::type* = nullptr> __global__ void k() {} // here",
        "k<int, 1u, (Mode)0, (lib::Mode)0, true, &x, 1, (void*)0>()",
        "? ? ? ? ? ? N ?",
    ),
    "two packs": (
        "template <int N, float (*...Fs)(float), class... Ts> __global__ void k() {} // here",
        "k<1, &a(float), int>()",
        "N ? ?",
    ),
    "a pack": (
        "template <Mode M, class... Ts> __global__ void k(int n, Ts... all) {} // here",
        "k<(Mode)1, int, (anonymous namespace)::A>(int, int, (anonymous namespace)::A)",
        "M Ts[0] Ts[1]",
    ),
    "namespaces": (
        "namespace a { template <class A, int B> __global__ void k(A*) {} }\n"
        "using namespace a; namespace c = a;\n"
        f"namespace EXPORT a::b {{ namespace {{\n{PLAIN}\n}}}}\n"
        "template <class C, int D> __global__ void k(C*) {}",
        f"a::b::(anonymous namespace)::{KERNEL}",
        "T N",
    ),
    "overloads by count": (
        "template <class A, int B> __global__ void k(A*, int) {}\n" + PLAIN, KERNEL, "T N"
    ),
    "overloads by kind": (
        "template <class A, bool B> __global__ void k(A*) {}\n" + PLAIN, KERNEL, "T N"
    ),
    "overloads by type": (
        "template <class A, int B> __global__ void k(A value) {}\n" + PLAIN, KERNEL, "T N"
    ),
    "overloads by class": (
        "__global__ void k(Old p, unsigned n) {}\n__global__ void k(New p, unsigned) {} // here",
        "k(lib::New, unsigned int)",
        "",
    ),
    "macros that begin it": (
        {
            "lib/config.h": "#define HIDDEN __attribute__((visibility(\"hidden\")))\n"
            "#define ENTRY0 __global__ HIDDEN\n#define ENTRY ENTRY0\n#define N 7\n"
            "#define OPEN namespace lib { \\\n inline namespace JOIN(V, VERSION) {\n"
            "#define CLOSE }}",
            "lib/k.cuh": "OPEN\nPUSH(warning)\ntemplate <class T, int N>\nBOUNDS(N) ENTRY void\n"
            "k(T* out) {} // here\nCLOSE\ntemplate <class A, int B> ENTRY void k(A*) {}",
        },
        f"lib::{KERNEL}",
        "T N",
    ),
    "a macro from elsewhere": (
        "template <class T, int N> RAFT_KERNEL k(T* out) {} // here", KERNEL, "T N"
    ),
    "a macro defines it": (
        "#define DEFINE(name, ...) \\\ntemplate <class T, __VA_ARGS__> \\\n"
        "__global__ void name(T*)\n"
        "DEFINE(other,\n bool B) {}\nDEFINE(k, int N) {} // here",
        KERNEL,
        "T N",
    ),
    "a macro pastes its name": (
        {
            "ops.h": "#define OP(name, op) template <int N> __global__ void name ## _op(int* a) "
            "{ a[0] op N; }\n#define BOTH(x) OP(x##_add, +=) OP(x##_sub, -=)",
            "ops.cu": "BOTH(small)\nBOTH(large) // here\n",
        },
        "large_sub_op<3>(int*)",
        "N",
    ),
    "a macro defined anew": (
        "#define D(n) template <int A> __global__ void n()\nD(j) {}\n#undef D\n"
        "#define D(n) template <int B> __global__ void n()\nD(k) {} // here",
        "k<1>()",
        "B",
    ),
    "a namespace that the build names": (
        f"#ifndef NS\n#define NS flash\n#endif\nnamespace NS {{\n{PLAIN}\n}}", f"mine::{KERNEL}",
        "T N",
    ),
    "a head on each side of #if": (
        "#if A\ntemplate <class U>\n#else\ntemplate <class T, int N>\n#endif\n"
        "__global__ void k(T* out) {} // here",
        KERNEL,
        "T N",
    ),
    "a parameter on each side of #if": (
        "template <class T,\n#if A\nint N\n#else\nint M\n#endif\n"
        "> __global__ void k(T*) {} // here",
        KERNEL,
        "T ?",
    ),
    "a brace on each side of #if": (
        "void f() {\n#if A\nif (a) {\n#else\nif (b) {\n#endif\n}}\n" + PLAIN, KERNEL, "T N"
    ),
    "dead code": (
        "#if 0\n{ it's\n#elif defined(USE_ROCM) && B\n"
        f"template <class A, int B> __global__ void k(A*) {{}}\n#else\n{PLAIN}\n#endif",
        KERNEL,
        "T N",
    ),
    "its specialization": (
        PLAIN.replace(LINE_MARKER, "")
        + "\ntemplate <> __global__ void k<float, 4>(float*) {} // here",
        KERNEL,
        "T N",
    ),
    "another's specialization": (
        PLAIN + "\ntemplate <> __global__ void k<float, 8>(float*) {}", KERNEL, "T N"
    ),
    "a header that the build copied": (
        {"build/include/k.cuh": PLAIN.replace(LINE_MARKER, ""), "src/k.cuh": PLAIN}, KERNEL, "T N"
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_scanner_finds_parameter_names_and_line(case):
    files, kernel, names = CASES[case]
    assert resolve_kernel(files, kernel) == (names, find_marked_line(files))


@pytest.mark.parametrize(
    "kernel",
    [
        f"other::{KERNEL}",
        "k<float, 4, 2>(float*)",
        "k<float>(float*)",
        "k<4, float>(float*)",
        "k<float, true>(float*)",
        "k<float, (Mode)1>(float*)",
        "k<float, 4>(float*, int)",
        "k<float, 4>(double*)",
        "k(float*)",
    ],
)
def test_mismatching_kernel_gets_no_definition(kernel):
    names, location = scan_sources(PLAIN, kernel).match_kernel(kernel)
    assert not any(names)
    assert location is None


def test_ambiguous_definitions_yield_common_names_unless_source_is_known():
    files = {"a.cu": PLAIN, "b.cu": "template <typename T, int M> __global__ void k(T*) {}"}
    assert resolve_kernel(files, KERNEL) == ("T ?", None)
    assert resolve_kernel(files, KERNEL, "b.cu") == ("T M", ("b.cu", 1))


def test_macro_with_two_template_heads_yields_no_names():
    source = (
        "#if A\n#define D(n) template <int A> __global__ void n()\n#else\n"
        "#define D(n) template <int B> __global__ void n()\n#endif\nD(k) {}"
    )
    assert resolve_kernel(source, "k<1>()") == ("?", None)


def test_class_template_parameters_are_named():
    definitions = scan_sources(
        "namespace lib {\ntemplate <int A, class B> struct Traits;\n"
        "template <int Rows, class Element = half> // why\n"
        "struct alignas(16) Traits final : Base {\n"
        "  template <int Wrong> struct Inner {};\n};\n"
        "template <class Part> struct Traits<1, Part> {};\n}"
    )
    assert definitions.get_class_parameter_names("lib::Traits<64, float>") == ("Rows", "Element")
    assert definitions.get_class_parameter_names("Traits<64, float>") == (None, None)
    assert definitions.get_class_parameter_names("lib::Inner<1>") == (None,)


def find_definition_files(*roots, symbols=(), kernel=KERNEL):
    definitions = find_definitions(
        list(roots), list(symbols), [kernel], [parse_name(kernel).template]
    )
    return [definition.location.file for definition in definitions]


def test_nothing_outside_the_roots_is_read(tmp_path, monkeypatch):
    root, outside = tmp_path / "root", tmp_path / "outside"
    for directory in (root / "src", root / ".git", outside):
        directory.mkdir(parents=True)
        (directory / "k.cu").write_text(f'#include "../../outside/k.cu"\n{PLAIN}')
    (root / "folder").symlink_to(outside)
    (root / "file.cu").symlink_to(outside / "k.cu")
    os.mkfifo(root / "pipe.cu")
    assert find_definition_files(root, root / "src") == ["src/k.cu"]
    monkeypatch.chdir(tmp_path)
    assert find_definition_files(root) == ["src/k.cu"]
    assert find_definition_files(root.relative_to(tmp_path)) == ["root/src/k.cu"]


def test_toolkit_headers_are_used_only_for_the_matching_cub_version(tmp_path, monkeypatch):
    cub = tmp_path / "toolkit" / "include" / "cccl" / "cub"
    cub.mkdir(parents=True)
    (cub / "version.cuh").write_text("#define CUB_VERSION 990001 // a comment")
    (cub / "k.cuh").write_text(f"namespace cub {{ {PLAIN}\n}}")
    (project := tmp_path / "project").mkdir()
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    for version, expected in (("990001", ["cub/k.cuh"]), ("990002", [])):
        symbol = f"_ZN3cub17CUB_{version}_SM_9001kIfLi4EEEvPT_"
        assert find_definition_files(project, symbols=[symbol], kernel=f"cub::{KERNEL}") == expected


def test_exponential_macro_affects_only_the_file():
    bomb = "#define M0 __global__ void k() {}\n"
    bomb += "".join(f"#define M{n + 1} {f'M{n} ' * 9}\n" for n in range(20)) + "M20"
    assert resolve_kernel({"bomb.cu": bomb, "a.cu": PLAIN}, KERNEL) == ("T N", ("a.cu", 2))


TOKENS = [
    "template", "<", ">", "(", ")", "{", "}", ",", ";", "::", "...", "=", "##", "k", "T", "int",
    "class", "struct", "namespace", "inline", "__global__", "void", "Traits", "M", '"', "'", "/*",
    "*/", "//", "\\", 'R"(', "@", "\n", "\n#if A\n", "\n#else\n", "\n#endif\n", "\n#define M ",
    "\n#define M(T, ...) ",
]  # fmt: skip


@given(st.lists(st.sampled_from(TOKENS), max_size=40))
def test_trailing_text_does_not_change_a_definition(tokens):
    source = f"namespace lib {{ {PLAIN}\n}}\n" + " ".join(tokens)
    assert resolve_kernel(source, f"lib::{KERNEL}") == ("T N", ("a.cu", 2))
