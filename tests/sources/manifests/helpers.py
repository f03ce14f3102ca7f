import subprocess
import sys

from soundshard.sources.corpus import SourceOptions
from soundshard.sources.labels import label_splitter
from soundshard.sources.manifest import open_manifest


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"audio")


def save(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def opened(folder, content, name="m.csv", **options):
    options = SourceOptions(split_labels=label_splitter(",", ()), **options)
    return open_manifest(save(folder / name, content), options)


def rows_of(folder, content, **options):
    return list(opened(folder, content, **options).rows)


_CAPPED = """
import resource, sys
{imports}
from soundshard.core.errors import SoundshardError
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
if sys.platform == "linux":
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
for path in sys.argv[1:]:
    try:
        print({expression})
    except SoundshardError as error:
        print(error)
"""


def under_caps(imports, expression, *paths):
    """What an expression gives for each path, with 200 MiB more memory and 20 s of CPU."""
    script = _CAPPED.format(imports=imports, expression=expression)
    child = subprocess.run(
        [sys.executable, "-c", script, *map(str, paths)], capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    return child.stdout.splitlines()
