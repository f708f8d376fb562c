"""An include against the order of the layers fails the build.

Each test builds a project of two layers with Kiln's own CMake functions.
"""

import subprocess

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Layers CXX)
include({repository}/cmake/KilnLibrary.cmake)
add_subdirectory(runtime/engine)
add_subdirectory(runtime/tasks)
"""


@pytest.fixture
def build(repository, tmp_path):
    def run(engine_includes="", tasks_includes="", engine_links="", tasks_links="", extra=None):
        files = {
            "CMakeLists.txt": PROJECT.format(repository=repository),
            "runtime/engine/CMakeLists.txt": f"kiln_library(Engine {engine_links})",
            "runtime/engine/Engine.h": "",
            "runtime/engine/Engine.cpp": engine_includes and f'#include "{engine_includes}"\n',
            "runtime/tasks/CMakeLists.txt": f"kiln_library(Tasks {tasks_links})",
            "runtime/tasks/Task.h": "",
            "runtime/tasks/Task.cpp": tasks_includes and f'#include "{tasks_includes}"\n',
            **(extra or {}),
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        configure = ["cmake", "-GNinja", "-Bbuild", "-DCMAKE_CXX_COMPILER=clang++-22"]
        subprocess.run(configure, cwd=tmp_path, check=True, capture_output=True)
        process = subprocess.run(["ninja", "-Cbuild"], cwd=tmp_path, capture_output=True, text=True)
        return process.returncode, " ".join(process.stdout.split())

    return run


def test_an_include_of_an_earlier_layer_builds(build):
    status, output = build(tasks_includes="runtime/engine/Engine.h", tasks_links="Engine")
    assert status == 0, output


@pytest.mark.parametrize("header", ["runtime/tasks/Task.h", "../tasks/Task.h"])
def test_an_include_of_a_later_layer_fails_even_if_it_is_linked(build, header):
    status, output = build(engine_includes=header, engine_links="Tasks")
    assert status != 0
    assert "runtime/engine must not depend on runtime/tasks" in output


def test_an_include_of_a_library_that_is_not_linked_fails(build):
    status, output = build(tasks_includes="runtime/engine/Engine.h")
    assert status != 0
    assert "'runtime/engine/Engine.h' file not found" in output


def test_a_directory_outside_the_layers_fails(build):
    status, output = build(extra={"runtime/stray/Stray.h": ""})
    assert status != 0
    assert "runtime/stray/Stray.h is in no layer" in output
