"""The runtime as an application meets it: installed, and used from another folder."""

import os
import re
import shutil
import subprocess

from harness import ROOT, VALIDATION

DIGITS = ROOT / "examples/digits/digits.pt2"
SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|pthread|stdc\+\+|gcc_s)|ld-linux.*)\.so")
# Applications link against these, so the list only grows.
SYMBOLS = """
    devices_count devices_create devices_destroy devices_get devices_select dtype_name dtype_size
    instance_adopt_state instance_cancel instance_create instance_destroy instance_device_seconds
    instance_get_output instance_get_output_tensor instance_is_done instance_keep_output
    instance_longest_submission_seconds instance_memory instance_read_state_tensor
    instance_reset_state instance_reset_state_tensor instance_restore_state instance_run
    instance_save_state instance_select instance_set_input instance_set_input_buffer
    instance_set_input_hardware_buffer instance_set_input_image instance_set_input_tensor
    instance_set_output_buffer instance_set_output_hardware_buffer instance_set_output_image
    instance_set_seed instance_start instance_state_size instance_timing instance_timing_count
    instance_traffic instance_trim instance_wait instance_write_state_tensor last_error
    program_chosen_plan program_compiler_version program_destroy program_device program_entry_point
    program_entry_point_count program_entry_point_name program_find_output program_input
    program_input_count program_input_structure program_load_descriptor program_load_file
    program_load_memory program_memory program_metadata program_metadata_key program_option
    program_output program_output_count program_output_structure program_plan program_plan_count
    program_replaceable program_set_weights program_state set_log_callback tensor_destroy
    tensor_read tensor_value version
"""


def run(*command, cwd=ROOT, env=None):
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Validation Error" not in done.stdout + done.stderr
    return done.stdout


def install(preset, folder):
    """Builds the runtime alone. The package is then moved, as one that is shipped would be."""
    build = folder / "build"
    run("cmake", "--preset", preset, "-B", build, "-DPUMICE_WARNINGS_AS_ERRORS=ON")
    run("cmake", "--build", build, "--parallel", "1")
    run("cmake", "--install", build, "--strip", "--prefix", folder / "staged")
    shutil.rmtree(build)
    return (folder / "staged").rename(folder / "prefix")


def build_examples(prefix, folder, *flags):
    shutil.copytree(ROOT / "examples/c", folder / "source")
    (package,) = prefix.glob("lib*/cmake/pumice")
    run("cmake", "-S", "source", "-B", "examples", f"-Dpumice_DIR={package}", *flags, cwd=folder)
    run("cmake", "--build", "examples", cwd=folder)
    return folder / "examples"


def test_the_installed_runtime_is_small_and_serves_c_programs(pumice, tmp_path):
    prefix = install("runtime", tmp_path)
    (library,) = prefix.glob("lib*/libpumice.so")
    assert library.stat().st_size <= 1_000_000
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert sorted(exported) == sorted(f"pumice_{name}" for name in SYMBOLS.split())
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "--private-headers", library))
    assert [name for name in needed if not SYSTEM_LIBRARY.match(name)] == []

    program = pumice.lower(DIGITS).program
    examples = build_examples(prefix, pumice.folder)
    for example in ("read_digit", "own_device"):
        assert run(examples / example, program, env=VALIDATION).startswith("This is a 7")

    found = {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "pumice", env=found).split()
    run("cc", "-std=c99", "-Wall", "-Werror", "source/read_digit.c", *flags, cwd=pumice.folder)
    linked = {"LD_LIBRARY_PATH": str(library.parent)}
    assert run(pumice.folder / "a.out", program, env=linked).startswith("This is a 7")
