"""Programs that are not Python."""

import shutil
import subprocess

import pytest
from small_cases import answer, write_script

C = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void *volatile last;
void remember(int size) { last = malloc(size); }
int main(int count, char **words) {
    for (;;) {
        remember(atoi(words[1]));
        if (count > 2) free(last);
        puts("tick");
        fflush(stdout);
        usleep(500);
    }
}
"""
RUST = """
#[inline(never)]
fn remember() { std::hint::black_box(vec![1u8; 24].leak()); }
fn main() {
    let pause = std::time::Duration::from_micros(500);
    loop { remember(); println!("tick"); std::thread::sleep(pause); }
}
"""
NODE = """
const kept = [];
for (let n = 0; ; n++) {
  const row = new Array(500).fill(n);
  if (process.env.KEEP) kept.push(row);
  for (const end = performance.now() + 1; performance.now() < end; );
  console.log("tick");
}
"""
STEPS = ("--match", "tick", "--steps", 2000)


def built(folder, compiler, name, source, *flags):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    command = [compiler, "-g", *flags, "-o", "program", write_script(folder, source, name)]
    subprocess.run(command, cwd=folder, check=True)
    return "./program"


@pytest.mark.network
@pytest.mark.parametrize(
    ("compiler", "name", "source"), [("cc", "a.c", C), ("rustc", "a.rs", RUST)], ids=["C", "Rust"]
)
def test_the_live_heap_shows_a_small_leak_and_its_stack(tmp_path, compiler, name, source):
    program = built(tmp_path, compiler, name, source)
    found = answer("explain", *STEPS, "--", program, 24, cwd=tmp_path)
    assert (found["verdict"], found["resource"], found["unseen"]) == ("leak", "heap", [])
    assert found["rate"]["per_step"] == pytest.approx(32, rel=0.03)
    assert found["explanation"]["tool"] == "heaptrack"
    frame = found["explanation"]["stacks"][0]["frames"][-1]
    assert (frame["function"].rpartition("::")[2], frame["file"]) == ("remember", name)


def test_a_program_that_frees_is_clean_also_behind_an_exec(tmp_path):
    command = ("sh", "-c", f"exec {built(tmp_path, 'cc', 'a.c', C)} 9000 free")
    found = answer("check", *STEPS, "--", *command, cwd=tmp_path)
    assert (found["verdict"], found["unseen"]) == ("no-leak", [])


def test_a_leak_in_a_programs_own_reserve_is_not_ruled_out(tmp_path):
    own = "static char pool[1 << 26], *end = pool;\n#define malloc(n) (*(end += n) = 1, end)\n"
    program = built(tmp_path, "cc", "a.c", C.replace("void *vol", own + "void *vol"))
    found = answer("check", *STEPS, "--", program, 80, cwd=tmp_path)
    assert found["verdict"] != "no-leak" or found["detectable_per_step"] > 80


def test_a_static_program_is_seen_from_outside(tmp_path):
    command = ("sh", "-c", f"exec {built(tmp_path, 'cc', 'a.c', C, '-static')} 20000")
    found = answer("check", *STEPS, "--", *command, cwd=tmp_path)
    assert (found["verdict"], found["unseen"]) == ("leak", ["heap_bytes"])


def test_node_is_measured_after_collection_even_in_a_busy_loop(tmp_path):
    if not shutil.which("node"):
        pytest.skip("needs node")
    script = write_script(tmp_path, NODE, "app.js")
    found = answer("verify", script, "--before", "KEEP=1", *STEPS, cwd=tmp_path)
    assert (found["verdict"], found["before"]["resource"]) == ("fixed", "heap")
    assert found["before"]["rate"]["per_step"] == pytest.approx(4050, rel=0.1)
