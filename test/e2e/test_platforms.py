"""Other processors, systems, drivers and languages, as far as one Linux machine can stand in.

`tools/install-platforms` installs what these need. Without it they are skipped, except in CI.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import ROOT, VALIDATION, assert_matches, eager_results
from test_embedding import DIGITS, SYMBOLS, build_examples, run
from torch import nn
from torch.export import Dim

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "pumice")
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
ARM_DRIVER = CACHE / "swiftshader-arm64"
ZIG = CACHE / "zig/ziglang/zig"
# The default processor authenticates pointers, which takes QEMU most of its time.
QEMU = [
    *("qemu-aarch64", "-cpu", "cortex-a72"),
    *("-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={ARM_DRIVER}"),
    *("-E", f"VK_DRIVER_FILES={ARM_DRIVER / SWIFTSHADER.name}", "-U", "VK_INSTANCE_LAYERS"),
]
WINDOWS_OWN = {"kernel32.dll", "msvcrt.dll", "advapi32.dll"}
# Add a function only if bionic's `docs/status.md` has it by API level 29.
IN_ANDROID_10 = """
    acos aligned_alloc asin asinh atan atan2 atan2f close cos cosf cosh dlopen dlsym erf erfc erfcf
    erff exp expf expm1 expm1f fmod fmodf free fstat ldexp log log1p log1pf log2 logf memchr memcmp
    memcpy memmove memset open pow powf pread pthread_atfork pthread_create pthread_setspecific
    remainder sched_yield sin sinf sinh snprintf strlen strncmp strtod tan tanf tanh tanhf
"""


def needs(*wanted):
    if missing := [str(name) for name in wanted if not (shutil.which(name) or Path(name).exists())]:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"needs {' and '.join(missing)}")


def build_runtime(preset, folder):
    quick = "-DCMAKE_CXX_FLAGS_RELEASE=-O1", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
    run("cmake", "--preset", preset, "-B", folder, *quick)
    run("cmake", "--build", folder, "--parallel", "1")
    return folder


class Network(nn.Module):
    """Convolution, attention, a norm, 64-bit integers and state."""

    def __init__(self, attends=True):
        super().__init__()
        self.convolution = nn.Conv2d(3, 16, 3, padding=1)
        self.layer = (
            nn.TransformerEncoderLayer(16, 2, 32, batch_first=True) if attends else nn.ReLU()
        )
        self.register_buffer("total", torch.zeros(16))

    def forward(self, image):
        tokens = self.layer(self.convolution(image).relu().flatten(2).mT)
        self.total.add_(tokens.mean((0, 1)))
        return tokens, self.total * 2, (image > 0).sum(1) << 40


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, count):
        self.total.add_(x.sum(0))
        return self.total * count, x.argmax(1), count + 1


def check_network(pumice, runner, *flags, env=None, tolerance=1e-4, attends=True):
    """Has `runner`, which takes the arguments of `pumice run`, make two calls."""
    model, calls = Network(attends).eval(), [(torch.randn(1, 3, 5, width),) for width in (6, 9)]
    program = pumice.lower(pumice.export(model, calls[0], [{3: Dim("w", max=12)}]), *flags).program
    names = [path.name for path in pumice.save_calls(calls)]
    run(*runner, "run", program.name, *names, "-o", "there", "--poison", cwd=pumice.folder, env=env)
    for name, expected in zip(names, eager_results(model, calls), strict=True):
        actual = np.load(pumice.folder / "there" / name)
        for output, array in expected.items():
            assert_matches(actual[output], array, tolerance, f"{name}, {output}")


@pytest.mark.parametrize(
    ("target", "precision"), [("generic", "fp32"), ("android", "fp16"), ("native", "fp32")]
)
def test_swiftshader_gives_pytorchs_results(pumice, monkeypatch, target, precision):
    needs(SWIFTSHADER)
    monkeypatch.setenv("VK_DRIVER_FILES", str(SWIFTSHADER))
    assert "SwiftShader" in pumice("devices").stdout
    flags, tolerance = ["--target", target, "--precision", precision], {"fp32": 1e-4, "fp16": 1e-2}
    check_network(pumice, ["pumice"], *flags, env=VALIDATION, tolerance=tolerance[precision])


def test_aarch64_runs_under_qemu_and_over_adb(pumice, monkeypatch):
    needs("aarch64-linux-gnu-g++", "qemu-aarch64", ARM_DRIVER)
    run(ROOT / "tools/dev", "cross", "aarch64", env={"CMAKE_BUILD_PARALLEL_LEVEL": "1"})
    tool = ROOT / "build-aarch64/bin/pumice-device"
    check_network(pumice, [*QEMU, tool], "--target", "android", attends=False)

    phone = pumice.folder / "phone"
    monkeypatch.setenv("PATH", f"{ROOT / 'test/platforms'}:{os.environ['PATH']}")
    monkeypatch.setenv("ADB_ROOT", str(phone))
    monkeypatch.setenv("ADB_EMULATOR", " ".join(QEMU))
    adb = "--adb", "--device-tool", tool
    assert "no devices" in pumice("devices", *adb, status=1).stderr
    phone.mkdir()
    assert "SwiftShader" in json.loads(pumice("devices", "--json", *adb).stdout)["name"]

    calls = [(torch.randn(rows, 3), 5) for rows in (2, 4)]
    archive = pumice.export(Tally(), calls[0], [{0: Dim("rows", max=8)}, Dim.DYNAMIC])
    verified = pumice("verify", archive, *pumice.save_calls(calls), "--target", "native", *adb)
    assert "SwiftShader" in verified.stdout

    archive = pumice.export(nn.Linear(16, 16), (torch.randn(32, 16),))
    program = pumice.lower(archive).program.rename(pumice.folder / "it's a $name; too.pumice")
    np.savez_compressed(pumice.folder / "small.npz", np.ones((32, 16), np.float32))
    assert (
        "SwiftShader" in pumice("verify", archive, "small.npz", "--program", program, *adb).stdout
    )
    timed = pumice("bench", program, "small.npz", "--iterations", 2, "--json", *adb)
    assert json.loads(timed.stdout)["iterations"] == 2
    assert "on the device" in pumice("bench", program, "--device", "none", *adb, status=1).stderr
    pumice("tune", archive, "--candidates", 2, "-o", "tuned.json", *adb)
    tuned = json.loads((pumice.folder / "tuned.json").read_text())
    assert "SwiftShader" in tuned["name"]
    assert tuned["tuning"]
    assert list(phone.iterdir()) == []


def test_the_runtime_links_with_libcxx_and_calls_only_what_android_has(tmp_path):
    """Android's C library comes only with the NDK, so musl stands in for it."""
    needs(ZIG, "aarch64-linux-gnu-nm")
    sources = sorted(
        [*(ROOT / "runtime/src").rglob("*.cpp"), *(ROOT / "runtime/cpu").glob("*.cpp")]
    )
    sources.remove(allocator := ROOT / "runtime/src/gpu/Allocator.cpp")
    unit = tmp_path / "runtime.cpp"
    unit.write_text("".join(f'#include "{path}"\n' for path in sources))
    folders = ["runtime/include", "runtime/src", "runtime/cpu/include", "schema/include"]
    folders += ["build/schema/generated", "build/runtime/shaders"]
    flags = [*(f"-I{ROOT / folder}" for folder in folders), "-idirafter", f"{sys.prefix}/include"]
    flags += ["-std=c++20", '-DPUMICE_VERSION=""', "-O0", "-g0", "-fno-sanitize=all", "-fPIC"]
    compiler = [ZIG, "c++", "-target", "aarch64-linux-musl"]
    objects = [tmp_path / "runtime.o", tmp_path / "allocator.o"]
    for source, compiled in zip((unit, allocator), objects, strict=True):
        run(*compiler, *flags, "-c", source, "-o", compiled)
    run(*compiler, "-shared", "-Wl,-z,defs", *objects, "-o", tmp_path / "libpumice.so")

    undefined = run("aarch64-linux-gnu-nm", "--undefined-only", "--just-symbols", *objects)
    # Names that start with an underscore are the C++ library's and the compiler's.
    calls = {name for name in undefined.split() if not name.startswith(("_", "vma"))}
    assert "dlopen" in calls
    assert calls <= set(IN_ANDROID_10.split())


def test_windows_needs_no_library_of_mingw_and_runs_under_wine(pumice):
    needs("x86_64-w64-mingw32-g++-posix", "wine", "xvfb-run")
    build, prefix = build_runtime("mingw", pumice.folder / "b"), pumice.folder / "prefix"
    run("cmake", "--install", build, "--prefix", prefix)
    headers = run("x86_64-w64-mingw32-objdump", "--private-headers", prefix / "bin/libpumice.dll")
    assert set(re.findall(r"dll name: (\S+)", headers.lower())) <= WINDOWS_OWN
    table = headers.partition("Name Pointer] Table")[2].partition("\n\n")[0]
    exported = re.findall(r"\] (\w+)$", table, re.MULTILINE)
    assert exported == sorted(f"pumice_{name}" for name in SYMBOLS.split())

    cross = "-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-posix"
    examples = build_examples(
        prefix, pumice.folder, *cross, "-DCMAKE_DISABLE_FIND_PACKAGE_Vulkan=1"
    )
    shutil.copy(examples / "read_digit.exe", prefix / "bin")
    wine = [
        "xvfb-run",
        "--auto-servernum",
        "sh",
        "-c",
        'wine "$@"; s=$?; wineserver -w; exit $s',
        "-",
    ]
    settings = {"WINEPREFIX": str(CACHE / "wine"), "WINEDLLOVERRIDES": "mscoree,mshtml="}
    said = run(*wine, prefix / "bin/read_digit.exe", pumice.lower(DIGITS).program, env=settings)
    assert re.match(r"This is a 7, .* says (?!the CPU)", said)
    check_network(pumice, [*wine, prefix / "bin/pumice-device.exe"], env=settings)


def compile_java(folder, *more):
    """Gives the command that runs a class."""
    needs("javac", ROOT / "build/java/libpumice_jni.so")
    sources = (ROOT / "java/src/main").rglob("*.java")
    run(
        "javac",
        "--release",
        "11",
        "-Xlint:all",
        "-Werror",
        "-d",
        folder / "classes",
        *sources,
        *more,
    )
    # The machine's Java would load its own C++ library, which is older than the environment's.
    library = f"LD_PRELOAD={sys.prefix}/lib/libstdc++.so.6"
    return ["env", library, "java", "-Xcheck:jni", f"-Djava.library.path={ROOT / 'build/java'}"]


def test_java_calls_a_program_that_lies_inside_another_file(pumice):
    java = compile_java(pumice.folder, ROOT / "test/platforms/ApiCheck.java")
    call = (torch.arange(1.0, 7).view(2, 3), 5)
    archive = pumice.export(Tally(), call, [{0: Dim("rows", max=8)}, Dim.DYNAMIC])
    program, package = pumice.lower(archive, "--target", "android").program, pumice.folder / "apk"
    package.write_bytes(bytes(1001) + program.read_bytes() + bytes(7))
    with package.open() as file:
        command = [*java, "-cp", pumice.folder / "classes", "ApiCheck", program, "1001"]
        lines = subprocess.check_output(command, stdin=file, text=True).splitlines()

    results = [
        [array.tolist() for array in result.values()]
        for result in eager_results(Tally(), [call] * 2)
    ]
    assert lines[0] == "[x, FLOAT32, [8, 3], 3]"
    assert [json.loads(line) for line in lines[1:4]] == [*results, results[0]]
    refusals = "FILE INPUT USAGE USAGE IllegalArgumentException IllegalStateException"
    assert lines[4:] == [f"[{name}]" for name in refusals.split()]


@pytest.mark.slow
def test_the_android_example_reads_a_digit_from_kotlin(pumice):
    if not shutil.which("kotlinc"):
        pytest.skip("needs conda-forge's kotlin")
    java, classes = compile_java(pumice.folder), pumice.folder / "classes"
    main = pumice.folder / "Main.kt"
    main.write_text(
        "import pumice.example.readDigit\n"
        "fun main(paths: Array<String>) =\n"
        "    println(pumice.Program.load(java.io.File(paths[0])).use(::readDigit))"
    )
    example, jar = next((ROOT / "examples/android").rglob("Digits.kt")), pumice.folder / "main.jar"
    run("kotlinc", "-cp", classes, "-include-runtime", "-d", jar, example, main)
    program = pumice.lower(DIGITS, "--target", "android").program
    assert run(*java, "-cp", f"{classes}:{jar}", "MainKt", program).startswith("This is a 7")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_apple_kernels_translate_to_metal(pumice, precision):
    needs("spirv-cross")
    archive = pumice.export(Network(), (torch.randn(1, 3, 16, 16),))
    program = pumice.lower(archive, "--target", "apple", "--precision", precision).program
    pumice("inspect", program, "--spirv", "kernels")
    kernels = list((pumice.folder / "kernels").rglob("*.spv"))
    assert kernels
    for kernel in kernels:
        metal = run("spirv-cross", "--msl", "--msl-version", "20300", kernel)
        assert "kernel void main0" in metal
        assert not re.search(r"\bspvF(Add|Sub|Mul)\b", metal), "these are not optimised"


def test_apple_kernels_keep_the_order_of_operations(pumice):
    def ordered(x, y):
        return (x + 1e9) - 1e9, (x * 1e30) * 1e30 * 1e-35, (x * y / y).floor(), x * 0.1 - y

    x, y = torch.arange(-500.0, 500), torch.arange(1.0, 1001)
    program = pumice.lower(pumice.export(ordered, (x, y)), "--target", "apple").program
    (result,) = pumice.run(program, [(x, y)])
    for index, expected in enumerate(ordered(x, y)):
        np.testing.assert_array_equal(result[f"output_{index}"], expected)
